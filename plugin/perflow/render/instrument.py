"""Prints the summary of `perflow instrument`."""

import re
from collections import Counter
from collections.abc import Iterator

from perflow.instrument.program import AVAILABLE, Survey
from perflow.render.table import Table
from perflow.text import percent, plural

_MOST_NAMED = 10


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
    if missed := survey.missed_library_calls:
        yield f"Library calls are not recorded at {plural(missed, 'place')} that cannot be patched."
    if more := [
        each.name for each in survey.libraries if not each.instrumented and not each.problem
    ]:
        rest = (
            f", and {len(more) - _MOST_NAMED} more in {AVAILABLE}"
            if len(more) > _MOST_NAMED
            else ""
        )
        yield f"--include-library can add {', '.join(more[:_MOST_NAMED])}{rest}."
