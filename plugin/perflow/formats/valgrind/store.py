"""Makes a node file of Valgrind's files."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from perflow.formats.named_stacks import NamedFrames, TextFile
from perflow.formats.valgrind import callgrind, dhat, massif, memcheck
from perflow.formats.valgrind.output import Output
from perflow.store.nodefile import write_node
from perflow.store.paths import UserFolder
from perflow.store.schema import Row

_READERS = {
    "memcheck": memcheck.read,
    "massif": massif.read,
    "dhat": dhat.read,
    "callgrind": callgrind.read,
}
_SIGNS = {
    "memcheck": r"<valgrindoutput>",
    "massif": r"^time_unit:",
    "dhat": r'"dhatFileVersion"',
    "callgrind": r"^# callgrind format|^events: ",
}


@dataclass(frozen=True)
class ToolFile:
    tool: str
    name: str
    digest: str
    output: Output


def tool_of(head: str) -> str | None:
    """From a file's first lines."""
    return next(
        (tool for tool, sign in _SIGNS.items() if re.search(sign, head, re.MULTILINE)), None
    )


def read_file(tool: str, path: Path) -> ToolFile:
    with open(path, "rb") as raw:
        text = TextFile(raw, str(path))
        output = _READERS[tool](text, text)
    return ToolFile(tool, path.name, text.digest.hexdigest(), output)


def ranks_of(files: list[ToolFile]) -> list[int]:
    """As `perflow valgrind` names them. Else each process is a rank, in the order of the names."""
    named = [re.search(r"\.rank(\d{1,9})\b", file.name) for file in files]
    if all(named):
        return [int(match[1]) for match in named if match]
    numbers: dict[object, int] = {}
    return [numbers.setdefault(file.output.pid or file.name, len(numbers)) for file in files]


def write_files(folder: UserFolder, part: str, step: Row, files: list[ToolFile]) -> None:
    """A run has no elapsed time, since Valgrind's is not the program's."""
    frames, command = NamedFrames(), files[0].output.command
    processes: dict[tuple[int, object], Row] = {}
    with write_node(folder.prepare(), step["run_id"], part) as node:
        for rank, file in zip(ranks_of(files), files, strict=True):
            output = file.output
            row = processes.setdefault((rank, output.pid or file.name), {"process": len(processes)})
            row |= {
                "rank": rank,
                "pid": output.pid,
                "exe": output.program,
                "arguments": output.command,
            }
            if output.peak_bytes is not None:
                row |= {"heap_mode": file.tool, "heap_peak_bytes": output.peak_bytes}
            own = {"process": row["process"]}
            sites = [
                site | own | {"site_id": number, "frame": frames.of(path)}
                for number, (path, site) in enumerate(output.sites, 1)
            ]
            node.add_rows("heap_site", sites)
            for table, rows in output.rows.items():
                node.add_rows(table, [each | own for each in rows])
        frames.write(node)
        node.add_rows("process", list(processes.values()))
        tools = ",".join(sorted({file.tool for file in files}))
        facts: Row = {"kind": "valgrind", "events": [], "command": shlex.join(command) or None}
        node.add_rows("step", [facts | {"spec": tools} | step])
