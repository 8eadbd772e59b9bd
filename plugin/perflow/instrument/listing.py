"""The two lists of functions, and the summary of them."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from perflow.instrument.planner import Outcome
from perflow.instrument.program import Survey
from perflow.output import written
from perflow.render.table import Table
from perflow.render.text import percent, plural, printable

AVAILABLE, INSTRUMENTED = "available_module_functions.txt", "instrumented_module_functions.txt"
_COLUMNS = "module", "address", "bytes", "instructions", "source", "function"
_MOST_NAMED = 10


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


def summary_tables(survey: Survey) -> list[Table]:
    found = Counter(each.module for each in survey.functions)
    chosen = Counter(each.module for each in survey.functions if not each.skipped)
    modules = [
        [f"{chosen[module]:,}", f"{count:,}", percent(chosen[module], count), module]
        for module, count in found.items()
    ]
    reasons = Counter(re.sub(r" at 0x\w+$", "", f.skipped) for f in survey.functions if f.skipped)
    skipped = [[f"{count:,}", reason] for reason, count in reasons.most_common()]
    return [
        Table("Functions", ["Instrumented", "Of", "Share", "Module"], modules, range(3)),
        Table("Skipped", ["Functions", "Because"], skipped, [0]),
    ]


def summary_notes(survey: Survey) -> Iterator[str]:
    if survey.loops:
        counted = f", and counts the iterations of {survey.counted_loops:,}"
        yield f"It times {plural(survey.loops, 'loop')}{counted * bool(survey.counted_loops)}."
    if survey.library_calls:
        yield f"It records calls to {plural(survey.library_calls, 'library function')}."
    if more := [
        each.name for each in survey.libraries if not each.instrumented and not each.problem
    ]:
        rest = f", and {len(more) - _MOST_NAMED} more in {AVAILABLE}" * (len(more) > _MOST_NAMED)
        yield f"--include-library can add {', '.join(more[:_MOST_NAMED])}{rest}."
