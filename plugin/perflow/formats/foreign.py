"""`perflow import` of other tools' files, which are known by their content and not their names."""

import itertools
import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from perflow.collect.step import derive_run_id
from perflow.errors import DamagedFileError, PerFlowError
from perflow.formats import folded, perf_script, psapi
from perflow.formats.bundle import import_bundle
from perflow.formats.named_stacks import Circumstances, TextFile
from perflow.formats.valgrind import store as valgrind
from perflow.store.nodefile import write_node
from perflow.store.paths import UserFolder

logger = logging.getLogger(__name__)

OWN_SUFFIXES = (".spool", ".pflw", ".libmap")
_FOLDED_HZ = 1000
_LARGEST_TOPOLOGY = 4 << 20
_MOST_HEADER_LINES = 10_000
_SNIFFED_LINES = 60
_KINDS = (
    "folded stacks, the output of perf script, Valgrind's files (Memcheck's with --xml=yes), "
    "memory samples as CSV, a .perflow file, or a runtime's output folder"
)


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


def _head(path: Path) -> str:
    """Nothing for what can be read only once."""
    if not path.is_file():
        return ""
    with open(path, "rb") as raw, suppress(DamagedFileError):
        return "\n".join(itertools.islice(TextFile(raw, str(path)), _SNIFFED_LINES))
    return ""


def _is_csv(head: str) -> bool:
    lines = (line for line in head.split("\n") if line.strip(" ,;\t") and not line.startswith("#"))
    first = next(lines, "")
    return psapi.is_header(first) and not folded.LINE.fullmatch(first)


def _import_accesses(folder: UserFolder, path: Path, given: Given) -> str:
    command = given.command or [path.name]
    with open(path, "rb") as raw:
        text = TextFile(raw, str(path))
        rows = sum(1 for _ in psapi.read_rows(text, text))
    if not rows:
        raise DamagedFileError(f"{path} has no samples. Check the command that made it.")
    run_id = derive_run_id("accesses", text.digest.hexdigest())
    step: dict[str, object] = {
        "run_id": run_id,
        "kind": "import",
        "events": [],
        "topology": _topology_near(path),
    }
    with open(path, "rb") as raw, write_node(folder.prepare(), run_id, "accesses") as node:
        text = TextFile(raw, str(path))
        psapi.add_accesses(text, text, os.path.basename(command[0]), node)
        node.add_rows(
            "process", [{"process": 0, "rank": 0, "exe": command[0], "arguments": command}]
        )
        node.add_rows("step", [step | {"started_ns": given.started_ns or path.stat().st_mtime_ns}])
    return run_id


def _topology_near(path: Path) -> str | None:
    for near in (path.with_name("hardware.xml"), path.absolute().parent.with_name("hardware.xml")):
        if near.is_file() and near.stat().st_size < _LARGEST_TOPOLOGY:
            return near.read_text("utf-8-sig", "replace").strip()
    return None


def _import_valgrind(folder: UserFolder, tool: str, paths: list[Path], given: Given) -> str:
    files = [valgrind.read_file(tool, path) for path in sorted(paths)]
    run_id = derive_run_id(tool, *sorted(file.digest for file in files))
    started_ns = given.started_ns or min(path.stat().st_mtime_ns for path in paths)
    valgrind.write_files(folder, tool, {"run_id": run_id, "started_ns": started_ns}, files)
    return run_id


def files_in(folder: Path) -> list[Path]:
    """Those of Valgrind or MemAxes."""
    members = [path for path in (*folder.iterdir(), folder / "data/samples.out") if path.is_file()]
    if any(path.suffix.lower() in OWN_SUFFIXES for path in members):
        return []
    return [path for path in members if valgrind.tool_of(head := _head(path)) or _is_csv(head)]


def import_foreign(folder: UserFolder, paths: list[Path], given: Given) -> Iterator[str]:
    """Yields the runs' ids. `-` is standard input. One tool's files of Valgrind's are one run."""
    by_tool = defaultdict(list)
    for path in paths:
        # With --separate-threads, Callgrind leaves the process's own file empty.
        if (
            any(other.name.startswith(f"{path.name}-") for other in paths)
            and not path.stat().st_size
        ):
            continue
        if str(path) == "-":
            with open(sys.stdin.fileno(), "rb", closefd=False) as raw:
                yield _import_text(folder, raw, "stdin", given, time.time_ns())
            continue
        with open(path, "rb") as raw:
            if path.is_file() and raw.peek(4)[:4] == b"PK\x03\x04":
                yield import_bundle(folder, path)
            elif tool := valgrind.tool_of(head := _head(path)):
                by_tool[tool].append(path)
            elif _is_csv(head):
                yield _import_accesses(folder, path, given)
            else:
                yield _import_text(folder, raw, str(path), given, path.stat().st_mtime_ns)
    for tool, members in by_tool.items():
        yield _import_valgrind(folder, tool, members, given)
