"""The tree of regions, loops, and lists of instrumented functions."""

import os

from perflow.analysis.regions import Instrumented, LoopTime, Region
from perflow.analysis.units import Display
from perflow.render.table import Table
from perflow.symbols.names import short_name
from perflow.tables.sources.markers import UNTIMED
from perflow.text import signed_size

_FITTED = Display(None, None, 3)


def _time(seconds: float | None, display: Display) -> str:
    if seconds is None:
        return "-"
    if display.timing:
        return f"{seconds / display.timing.size:,.{display.precision}f} {display.timing.name}"
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if (value := seconds * scale) >= 0.9995:
            return f"{value:,.{(value < 9.995) + (value < 99.95)}f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def _growth(size: float, display: Display) -> str:
    if not (unit := display.memory):
        return signed_size(size)
    return f"{size / unit.size:+,.{display.precision * (unit.size > 1)}f} {unit.name}"


def _label(region: Region) -> str:
    if region.path[0] == UNTIMED:
        return f"{region.path[-1]} (untimed: too deep, or no room)"
    ending = " (open at the end)" if region.unfinished else ""
    return "  " * (len(region.path) - 1) + region.path[-1] + ending


def _source(file: str | None, line: int | None) -> str | None:
    return file and f"{os.path.basename(file)}:{line or '?'}"


def region_table(regions: list[Region], display: Display = _FITTED) -> Table:
    has_heap = any(region.grown_bytes is not None for region in regions)
    rows = [
        [
            f"{r.calls:,}",
            *(_time(each, display) for each in (r.sum_s, r.mean_s, r.min_s, r.max_s, r.stddev_s)),
            "-" if r.self_percent is None else f"{r.self_percent:.1f}",
            *(_growth((r.grown_bytes or 0) / calls, display) for calls in (1, r.calls) * has_heap),
            _label(r),
        ]
        for r in regions
    ]
    columns = ["Count", "Sum", "Mean", "Min", "Max", "Stddev", "% self"]
    columns += ["Heap", "A call"] if has_heap else []
    title = "Regions, over threads and ranks"
    return Table(title, [*columns, "Region"], rows, range(len(columns)), [len(columns)])


def loop_table(loops: list[LoopTime], display: Display = _FITTED) -> Table:
    is_counted = any(loop.iterations is not None for loop in loops)
    rows = [
        [
            *(_time(seconds or None, display) for seconds in (loop.total_s, loop.self_s)),
            *(["-" if loop.iterations is None else f"{loop.iterations:,}"] if is_counted else []),
            "  " * loop.depth + (_source(loop.file, loop.line) or f"{loop.address:#x}"),
            short_name(loop.function),
        ]
        for loop in loops
    ]
    numbers = ["Total", "Self", *(["Iterations"] if is_counted else [])]
    title = "Loops, in sampled CPU time"
    return Table(title, [*numbers, "Loop", "In"], rows, range(len(numbers)), [len(numbers) + 1])


def instrumented_table(title: str, functions: list[Instrumented]) -> Table:
    rows = [
        [
            f.module,
            _source(f.file, f.line) or "-",
            f.name + (" (in a library)" if f.kind == "library" else ""),
        ]
        for f in functions
    ]
    return Table(title, ["Module", "Source", "Function"], rows, cut=[2])
