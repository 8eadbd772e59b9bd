"""Which functions ran, as a tracefile for lcov's genhtml."""

from collections import defaultdict
from collections.abc import Iterable
from typing import BinaryIO

from perflow.analysis.regions import Instrumented
from perflow.text import printable

# By name: a function's line, and whether it ran.
_Functions = dict[str, tuple[int, bool]]


def _record(file: str, functions: _Functions) -> Iterable[str]:
    yield f"SF:{file}"
    yield from (f"FN:{line},{name}" for name, (line, _) in functions.items())
    yield from (f"FNDA:{ran:d},{name}" for name, (_, ran) in functions.items())
    yield f"FNF:{len(functions)}"
    yield f"FNH:{sum(ran for _, ran in functions.values())}"
    # genhtml leaves out a file with no lines, so each function has its first.
    lines: dict[int, bool] = defaultdict(bool)
    for line, ran in functions.values():
        lines[line] |= ran
    yield from (f"DA:{line},{ran:d}" for line, ran in sorted(lines.items()))
    yield f"LF:{len(lines)}"
    yield f"LH:{sum(lines.values())}"
    yield "end_of_record"


def write_lcov(ran: list[Instrumented], idle: list[Instrumented], output: BinaryIO) -> None:
    """A function without a source line is left out. A count is 1 for any that ran."""
    files: dict[str, _Functions] = defaultdict(dict)
    for functions, has_run in ((idle, False), (ran, True)):
        for each in functions:
            if each.file and each.line:
                # lcov 1 ends a name at its first comma.
                name = printable(each.name).replace(",", ";")
                files[printable(each.file)][name] = each.line, has_run
    output.write(b"TN:\n")
    for file, own in sorted(files.items()):
        in_order = dict(sorted(own.items(), key=lambda pair: pair[1][0]))
        output.writelines(f"{line}\n".encode() for line in _record(file, in_order))
