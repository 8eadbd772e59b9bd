"""`perflow import` of one file, which is known by its content and not by its name."""

import itertools
import logging
import os
import sys
import time
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from perflow.collect.step import derive_run_id
from perflow.errors import DamagedFileError, PerFlowError
from perflow.formats import folded, perf_script
from perflow.formats.bundle import import_bundle
from perflow.formats.named import Circumstances, TextFile
from perflow.store.nodefile import write_node
from perflow.store.paths import UserFolder

logger = logging.getLogger(__name__)

_FOLDED_HZ = 1000
_MOST_HEADER_LINES = 10_000
_KINDS = "folded stacks, the output of perf script, a .perflow file, or a runtime's output folder"


@dataclass(frozen=True)
class Given:
    """What the user says of a profile."""

    hz: int | None
    command: list[str]
    started_ns: int | None
    elapsed_s: float | None


def _import_text(
    folder: UserFolder, raw: BufferedReader, name: str, given: Given, written_ns: int
) -> str:
    text = TextFile(raw, name)
    rest, head = iter(text), []
    for line in itertools.islice(rest, _MOST_HEADER_LINES):
        head.append(line)
        if line.strip() and not line.startswith("#") and "PERF_RECORD_" not in line:
            break
    first, lines, command = "".join(head[-1:]), itertools.chain(head, rest), given.command
    if not first.strip():
        raise DamagedFileError(f"{name} has no samples. Check the command that made it.")
    if first.startswith("PERFILE"):
        raise PerFlowError(
            f"{name} is perf's own file. Run: "
            "perf script --header -F +pid -i FILE | perflow import -"
        )
    if perf_script.SAMPLE.fullmatch(first):
        profile = perf_script.read_perf_script(text, lines, given.hz)
    elif folded.LINE.fullmatch(first.strip()):
        command = command or [os.path.basename(name).partition(".")[0] or "folded"]
        app = os.path.basename(command[0])
        profile = folded.read_folded(text, lines, app, given.hz or _FOLDED_HZ)
        if not given.hz:
            logger.warning("each count is taken as 1/%d s. --freq gives another rate.", _FOLDED_HZ)
        if not given.elapsed_s:
            logger.warning("without --elapsed, `perflow diff` and `history` cannot use this run.")
    else:
        raise DamagedFileError(f"{name} is no profile that PerFlow reads. It takes {_KINDS}.")
    if not len(profile):
        raise DamagedFileError(f"{name} has no samples. Check the command that made it.")
    run_id = derive_run_id("text", text.digest.hexdigest())
    with write_node(folder.prepare(), run_id, "text") as node:
        profile.write(
            node, run_id, Circumstances(command, given.started_ns, given.elapsed_s, written_ns)
        )
    return run_id


def import_file(folder: UserFolder, path: Path, given: Given) -> str:
    """`-` is standard input. Returns the run's id."""
    if str(path) == "-":
        with open(sys.stdin.fileno(), "rb", closefd=False) as raw:
            return _import_text(folder, raw, "stdin", given, time.time_ns())
    with open(path, "rb") as raw:
        if path.is_file() and raw.peek(4)[:4] == b"PK\x03\x04":
            return import_bundle(folder, path)
        return _import_text(folder, raw, str(path), given, path.stat().st_mtime_ns)
