"""Writes the lists of the functions that were instrumented, and that were not."""

from collections.abc import Iterator
from pathlib import Path

from perflow.instrument.planner import Outcome
from perflow.instrument.program import AVAILABLE, INSTRUMENTED, Survey
from perflow.output import written
from perflow.text import printable

_COLUMNS = "module", "address", "bytes", "instructions", "source", "function"


def _cells(outcome: Outcome) -> list[str]:
    source = f"{outcome.file}:{outcome.line or 0}" if outcome.file else "-"
    sizes = f"{outcome.address:#x}", str(outcome.bytes), str(outcome.instructions)
    return [outcome.module, *sizes, source, outcome.function]


def _available(survey: Survey) -> Iterator[list[str]]:
    yield [f"# {_COLUMNS[0]}", *_COLUMNS[1:], "status"]
    for each in survey.functions:
        yield [*_cells(each), f"skipped: {each.skipped}" if each.skipped else "instrumented"]
    yield ["# library", "path", "status"]
    for library in survey.libraries:
        status = "instrumented" if library.instrumented else "could be instrumented"
        status = f"skipped: {library.problem}" if library.problem else status
        yield [f"# {library.name}", library.path or "-", status]


def _instrumented(survey: Survey) -> Iterator[list[str]]:
    yield [f"# {_COLUMNS[0]}", *_COLUMNS[1:]]
    yield from (_cells(each) for each in survey.functions if not each.skipped)


def write_lists(survey: Survey, folder: Path) -> None:
    """Tabs divide the columns."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in ((AVAILABLE, _available(survey)), (INSTRUMENTED, _instrumented(survey))):
        lines = ("\t".join(map(printable, row)) + "\n" for row in rows)
        with written(folder / name) as file:
            file.write(
                "".join(["# perflow instrument, format 1\n", *lines]).encode(errors="replace")
            )
