"""The tree of marked regions."""

from perflow.analysis.regions import Region
from perflow.render.table import Table
from perflow.render.text import signed_size


def _time(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if (value := seconds * scale) >= 0.9995:
            return f"{value:,.{(value < 9.995) + (value < 99.95)}f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def region_table(regions: list[Region]) -> Table:
    has_heap = any(region.grown_bytes is not None for region in regions)
    rows = [
        [
            f"{r.calls:,}",
            *map(_time, (r.sum_s, r.mean_s, r.min_s, r.max_s, r.stddev_s)),
            f"{r.self_percent:.1f}",
            *[signed_size(r.grown_bytes or 0), signed_size((r.grown_bytes or 0) / r.calls)]
            * has_heap,
            "  " * (len(r.path) - 1) + r.path[-1] + " (open at the end)" * bool(r.unfinished),
        ]
        for r in regions
    ]
    columns = [
        "Count",
        "Sum",
        "Mean",
        "Min",
        "Max",
        "Stddev",
        "% self",
        *["Heap", "A call"] * has_heap,
    ]
    return Table(
        "Regions, over threads and ranks",
        [*columns, "Region"],
        rows,
        range(len(columns)),
        [len(columns)],
    )
