"""The results of `perflow trace analyze`."""

import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from perflow.render.data import plain, print_csv
from perflow.render.table import Table
from perflow.render.terminal import heading, say, show
from perflow.render.trace_code import (
    numbers,
    print_branches,
    print_opcodes,
    print_sharing,
    say_rest,
    source_line,
)
from perflow.text import bar, percent, plural, seconds, size
from perflow.trace.analyze import Analysis
from perflow.trace.executions import Branch, FunctionOpcode
from perflow.trace.misses import Cache, InstructionMisses, Misses
from perflow.trace.results import Core, Counts, Reuse, Schedule, ThreadCounts
from perflow.trace.sharing import SharedUse
from perflow.trace.tallies import HISTOGRAM

_EXACT_DISTANCES = 8


def _print_counts(counts: Counts, top: int) -> None:
    def cells(name: str, c: Counts | ThreadCounts) -> list[str]:
        values = c.instructions, c.unique_instructions, c.loads, c.stores, c.prefetches
        return [name, *numbers(*values)]

    busiest = sorted(counts.per_thread, key=lambda thread: -thread.instructions)[:top]
    rows = ([cells("all", counts)] if counts.threads > 1 else []) + [
        cells(str(t.tid), t) for t in busiest
    ]
    columns = ["Thread", "Instructions", "Unique", "Loads", "Stores", "Prefetches"]
    show(Table("Counts", columns, rows, range(1, len(columns))))
    say_rest(counts.threads, top, "thread")


def _print_reuse(reuse: Reuse, on_cores: bool) -> None:
    heading(f"Reuse distances, in lines of {reuse.line_bytes} bytes")
    text = f"Of {reuse.accesses:,} accesses to {plural(reuse.lines, 'line')}, "
    text += f"{reuse.first_accesses:,} are a {'core' if on_cores else 'thread'}'s first."
    if reuse.mean is None:
        say(text, indent=2)
        return
    say(f"{text} The mean distance is {reuse.mean:,.2f}, the median {reuse.median:,}.", indent=2)
    distances, rows, low, so_far = reuse.histogram[:, 0], [], 0, 0
    reuses = reuse.accesses - reuse.first_accesses
    while low <= distances[-1]:
        high = low + 1 if low < _EXACT_DISTANCES else 2 * low
        first, last = distances.searchsorted(np.array([low, high], np.uint64))
        count, data = reuse.histogram[first:last, 1:].sum(axis=0).tolist()
        so_far += count
        span = f"{low:,}" + (f"-{high - 1:,}" if high > low + 1 else "")
        shares = percent(count, reuses), percent(so_far, reuses)
        fits = size(high * reuse.line_bytes)
        rows.append([span, fits, *numbers(count, data), *shares, bar(count, reuses, 20)])
        low = high
    columns = ["Distance", "Fits in", "Reuses", "Of data", "Share", "So far", ""]
    show(Table("", columns, rows, range(6)))


def _print_misses(
    noun: str, columns: list[str], rows: Iterable[tuple[Misses, list[str]]], total: int, top: int
) -> None:
    cells = [[*numbers(m.l1i_misses, m.l1d_misses, m.ll_misses), *where] for m, where in rows]
    cut = [3 + columns.index("Function")] if "Function" in columns else []
    show(Table(f"Misses by {noun}", ["L1i", "L1d", "LL", *columns], cells, range(3), cut))
    say_rest(total, top, noun)


def _rate(rate: float | None) -> str:
    return "" if rate is None else f"{100 * rate:.2f} %"


def _print_cache(cache: Cache, top: int) -> None:
    levels = {"L1i": cache.l1i, "L1d": cache.l1d, "LL": cache.ll}
    rows = [
        [name, size(c.size_bytes), *numbers(c.ways, c.accesses, c.misses), _rate(c.miss_rate)]
        for name, c in levels.items()
    ]
    columns = ["Cache", "Size", "Ways", "Accesses", "Misses", "Rate"]
    show(Table(f"Caches, with lines of {cache.line_bytes} bytes", columns, rows, range(1, 6)))
    functions = [(f, [f.module or "?", f.function or "?"]) for f in cache.by_function[:top]]
    _print_misses("function", ["Module", "Function"], functions, len(cache.by_function), top)
    lines = [
        (each, [source_line(each.file, each.line), each.function or "?"])
        for each in cache.by_line[:top]
    ]
    _print_misses("line", ["Line", "Function"], lines, len(cache.by_line), top)
    columns = ["Address", "Line", "Function"][: 3 if functions else 1]

    def where(each: InstructionMisses) -> list[str]:
        return [f"{each.address:#x}", source_line(each.file, each.line), each.function or "?"]

    instructions = [(each, where(each)[: len(columns)]) for each in cache.by_instruction[:top]]
    _print_misses("instruction", columns, instructions, len(cache.by_instruction), top)
    if instructions and not cache.by_instruction[0].function:
        say("--binary adds functions and lines.", indent=2)


def _print_schedule(schedule: Schedule) -> None:
    rows = [
        [
            *numbers(c.core, c.instructions, c.idle, c.switches, c.migrations, c.balancing_waits),
            seconds(c.balancing_wait_s),
        ]
        for c in schedule.per_core
    ]
    columns = ["Core", "Instructions", "Idle", "Switches", "Migrations", "Waits", "Waited"]
    show(Table("Schedule", columns, rows, range(len(columns))))
    if schedule.quantum is None:
        say("Each core here is a worker that took whole threads. --cores simulates some.", indent=2)
    elif schedule.imbalance and schedule.cores > 1:
        limit = f"{schedule.max_load_imbalance:g}" if schedule.max_load_imbalance else "off"
        say(
            f"The imbalance ended at {schedule.imbalance:.2f} and peaked at "
            f"{schedule.peak_imbalance:.2f}. Its limit is {limit}.",
            indent=2,
        )


def _print_tables(analysis: Analysis, top: int) -> None:
    tallies, settings = analysis.tallies, analysis.tallies.settings
    workers = plural(settings.workers, "simulated core" if settings.on_cores else "worker")
    traced = analysis.traced
    name = traced.path or os.path.basename(traced.command[0])
    say(
        f"{name}{f', rank {traced.rank}' if traced.rank else ''}: "
        f"{plural(len(tallies.threads), 'thread')}, {analysis.records:,} records, "
        f"in {seconds(tallies.wall_s)} on {workers}",
        "bold",
    )
    if analysis.counts:
        _print_counts(analysis.counts, top)
    if analysis.reuse:
        _print_reuse(analysis.reuse, settings.on_cores)
    if analysis.cache:
        _print_cache(analysis.cache, top)
    if analysis.schedule:
        _print_schedule(analysis.schedule)
    if analysis.opcodes:
        print_opcodes(analysis.opcodes, top)
    if analysis.branches:
        print_branches(analysis.branches, top)
    if analysis.sharing:
        print_sharing(analysis.sharing, top)


def _json_pieces(value: Any, margin: str) -> Iterator[str]:
    """Each row has one line and is made as it is written, since there may be millions."""
    inner = f"{margin}  "
    if isinstance(value, list | Iterator):
        before = "["
        for row in value:
            yield f"{before}{inner}{json.dumps(row if isinstance(row, dict) else vars(row))}"
            before = ","
        yield "[]" if before == "[" else f"{margin}]"
    elif isinstance(value, dict) or dataclasses.is_dataclass(value):
        fields = value if isinstance(value, dict) else vars(value)
        for number, (name, field) in enumerate(fields.items()):
            yield f'{"," if number else "{"}{inner}"{name}": '
            yield from _json_pieces(field, inner)
        yield f"{margin}}}"
    else:
        yield json.dumps(plain(value))


def _print_json(analysis: Analysis, run_id: str | None) -> None:
    result: dict[str, Any] = {
        "run_id": run_id,
        "path": analysis.traced.path,
        "rank": analysis.traced.rank,
        "architecture": analysis.architecture,
        "records": analysis.records,
        "workers": analysis.tallies.settings.workers,
        "analysis_s": analysis.tallies.wall_s,
    }
    result |= {tool: getattr(analysis, tool) for tool in analysis.tallies.settings.tools}
    if reuse := analysis.reuse:
        rows = (dict(zip(HISTOGRAM, row.tolist(), strict=True)) for row in reuse.histogram)
        result["reuse"] = vars(reuse) | {"histogram": rows}
    sys.stdout.writelines(_json_pieces(result, "\n"))
    print()


def _print_records(kind: type, records: Iterable[object]) -> None:
    print_csv(
        [field.name for field in dataclasses.fields(kind)], ([*vars(r).values()] for r in records)
    )


def _print_csv(analysis: Analysis) -> None:
    if analysis.counts:
        _print_records(ThreadCounts, analysis.counts.per_thread)
    if analysis.reuse:
        print_csv(HISTOGRAM, (row.tolist() for row in analysis.reuse.histogram))
    if analysis.cache:
        _print_records(InstructionMisses, analysis.cache.by_instruction)
    if analysis.schedule:
        _print_records(Core, analysis.schedule.per_core)
    if analysis.opcodes:
        rows = sorted(analysis.rows.opcodes, key=lambda row: (-row.count, repr(row)))
        _print_records(FunctionOpcode, rows)
    if analysis.branches:
        _print_records(Branch, analysis.branches.branches)
    if analysis.sharing:
        _print_records(SharedUse, analysis.sharing.uses)


def print_analysis(analysis: Analysis, run_id: str | None, output: str, top: int) -> None:
    """As CSV, it must have one tool."""
    if output == "json":
        _print_json(analysis, run_id)
    elif output == "csv":
        _print_csv(analysis)
    else:
        _print_tables(analysis, top)
