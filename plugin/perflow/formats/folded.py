"""Folded stacks, as flamegraph.pl reads them: `main;work;leaf 123` on each line."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import BinaryIO

from perflow.analysis.stacks import Stacks
from perflow.errors import PerFlowError
from perflow.formats.named_stacks import MOST_DEPTH, Frame, NamedProfile, TextFile
from perflow.text import printable

# py-spy writes a count alone for a thread that had no frame.
LINE = re.compile(r"(?:(.*\S)[ \t]+)?([0-9]{1,18}(?:\.[0-9]*)?)")
# What stackcollapse scripts append for kernel, inlined, JIT and waker frames.
_MARK = re.compile(r"_\[[kijw]\]$")


def write_folded(stacks: Stacks, file: BinaryIO) -> None:
    """In microseconds, since samples differ in weight."""
    lines: Counter[str] = Counter()
    for cost in stacks.costs():
        names = (printable(name).replace(";", ":") for name, _ in stacks.paths[cost.path_id])
        lines[";".join(names)] += stacks.time_us(cost)
    file.writelines(f"{path} {us}\n".encode() for path, us in sorted(lines.items()) if us)


def read_folded(text: TextFile, lines: Iterable[str], app: str, hz: int) -> NamedProfile:
    profile, stacks, twice_counted = NamedProfile(hz), 0, 0
    for line in lines:
        if not (line := line.strip()) or line.startswith("#"):
            continue
        if not (match := LINE.fullmatch(line)):
            raise text.fault("has no count at its end. A folded stack looks like: main;work 12")
        stacks += 1
        twice_counted += (match[1] or "").rpartition(" ")[2].isdecimal() and " " in match[1]
        if len(names := (match[1] or "[no stack]").split(";")) > MOST_DEPTH:
            raise text.fault(f"has over {MOST_DEPTH:,} frames. Cut its stacks shorter")
        if (count := float(match[2])) / hz > 1e10:
            raise text.fault("counts over 300 years. Give the unit of its counts with --freq")
        frames = [Frame(_MARK.sub("", name.strip()), app) for name in names if name.strip()]
        if count and frames:
            profile.add(frames, samples=max(1, round(count)), weight_us=round(count * 1e6 / hz))
    if twice_counted == stacks > 1:
        raise PerFlowError(
            f"{text.name} has two counts on each line, as difffolded.pl writes. Import the two "
            "profiles that it was made from, and use `perflow diff`."
        )
    return profile
