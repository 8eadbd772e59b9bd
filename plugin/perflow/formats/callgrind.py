"""Callgrind's format, for KCachegrind. Samples stand in for the counts of calls."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import BinaryIO

from perflow.analysis.stacks import Function, SourceLineCost, Stacks
from perflow.text import printable

_NO_FILE = "???"


def _blocks(stacks: Stacks) -> Iterator[str]:
    own: Counter[Function] = Counter()
    own_wall: Counter[Function] = Counter()
    calls: dict[Function, dict[Function, list[int]]] = defaultdict(dict)
    for cost in stacks.costs():
        path = stacks.paths[cost.path_id]
        own[path[-1]] += cost.cpu_us
        own_wall[path[-1]] += cost.wall_us
        # Only a function's outermost call counts, so that recursion does not multiply its time.
        seen = {path[0]}
        for caller, callee in itertools.pairwise(path):
            sums = calls[caller].setdefault(callee, [0, 0, 0])
            sums[0] += cost.samples
            sums[1] += cost.cpu_us * (callee not in seen)
            sums[2] += cost.wall_us * (callee not in seen)
            seen.add(callee)
    lines: dict[Function, list[SourceLineCost]] = defaultdict(list)
    for line in stacks.lines():
        if line.file and line.line:
            lines[line.function, line.module].append(line)
    numbers: dict[tuple[str, str], int] = {}

    def named(kind: str, name: str | None) -> str:
        """Each name is written once, and then by its number."""
        key = kind, printable(name or _NO_FILE)
        is_new = key not in numbers
        return f"({numbers.setdefault(key, len(numbers) + 1)})" + (f" {key[1]}" if is_new else "")

    def wall(wall_us: int) -> str:
        return f" {wall_us}" if stacks.has_wall else ""

    def home(function: Function) -> str | None:
        return lines[function][0].file if lines.get(function) else None

    yield "# callgrind format\nversion: 1\ncreator: perflow"
    yield f"cmd: {printable(stacks.run.app or '?')}"
    yield "positions: line\nevent: CPU_us : CPU time in microseconds"
    yield (
        "event: Wall_us : Wall time in microseconds\nevents: CPU_us Wall_us"
        if stacks.has_wall
        else "events: CPU_us"
    )
    yield f"summary: {own.total()}{wall(own_wall.total())}"
    for function in sorted(own.keys() | calls.keys(), key=str):
        yield f"\nob={named('ob', function[1])}\nfl={named('fl', home(function))}"
        yield f"fn={named('fn', function[0])}"
        # Its time in other files counts as on no line, so that readers keep it in one piece.
        placed = [line for line in lines.get(function, ()) if line.file == home(function)]
        yield from (f"{line.line} {line.self_us}" for line in placed)
        unplaced_us = max(0, own[function] - sum(line.self_us for line in placed))
        yield f"0 {unplaced_us}{wall(own_wall[function])}"
        for callee, (samples, cpu_us, wall_us) in calls.get(function, {}).items():
            yield f"cob={named('ob', callee[1])}\ncfl={named('fl', home(callee))}"
            yield f"cfn={named('fn', callee[0])}\ncalls={max(1, samples)} 0"
            yield f"0 {cpu_us}{wall(wall_us)}"


def write_callgrind(stacks: Stacks, file: BinaryIO) -> None:
    file.writelines(f"{block}\n".encode() for block in _blocks(stacks))
