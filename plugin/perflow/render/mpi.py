"""Prints the tables of `perflow mpi`."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import astuple

from perflow.analysis.mpi_tree import Line
from perflow.analysis.sources.mpi import Pair, Sizes
from perflow.analysis.units import Display, Unit
from perflow.render.terminal import heading, print_table, say
from perflow.text import bar, size

COLUMNS = (
    "LABEL", "COUNT", "DEPTH", "METRIC", "UNITS", "SUM", "MEAN", "MIN", "MAX", "STDDEV", "% SELF",
)  # fmt: skip
_MOST_BLOCKS = 12


def with_unit(unit_for: Callable[[float], Unit], precision: int) -> Callable[[float], str]:
    def show(value: float) -> str:
        unit = unit_for(value)
        return f"{value / unit.size:.{0 if unit.name == 'B' else precision}f} {unit.name}"

    return show


def _largest(lines: list[Line], most: int) -> Iterator[Line]:
    """Leaves out all but the `most` largest children of each line."""
    families = defaultdict(list)
    for line in lines:
        if line.depth:
            families[line.call, line.peer if line.depth == 2 else None].append(line)
    dropped = {
        (line.call, line.peer, line.tag)
        for family in families.values()
        for line in sorted(family, key=lambda line: -(line.sum or 0))[most:]
    }
    for line in lines:
        if not {(line.call, line.peer, line.tag), (line.call, line.peer, None)} & dropped:
            yield line


def print_tree(lines: list[Line], precision: int, most: int | None) -> None:
    shown = lines if most is None else list(_largest(lines, most))
    rows = (
        [
            ("  " if line.depth == 2 else "") + line.label,
            *(str(line.count), str(line.depth), line.metric, line.units),
            *(
                "-" if value is None else f"{value:.{precision}f}"
                for value in (line.sum, line.mean, line.min, line.max, line.stddev)
            ),
            f"{line.percent_self:.1f}",
        ]
        for line in shown
    )
    print_table(COLUMNS, rows, right=[1, 2, *range(5, len(COLUMNS))])
    if len(shown) < len(lines):
        say(f"{len(lines) - len(shown):,} smaller lines are left out. --top N shows more.", "dim")


def print_sizes(sizes: list[Sizes]) -> None:
    if not sizes:
        return
    heading("Message sizes")
    counts = [astuple(row)[1:] for row in sizes]
    names = ["MESSAGES", "COLLECTIVES", "ONE-SIDED", "FILE ACCESSES"]
    used = [i for i in range(len(names)) if any(row[i] for row in counts)]
    most = max(map(sum, counts))
    rows = [
        [
            "more" if row.up_to_bytes is None else size(row.up_to_bytes).replace(".00", ""),
            *(f"{numbers[i]:,}" for i in used),
            bar(sum(numbers), most),
        ]
        for row, numbers in zip(sizes, counts, strict=True)
    ]
    print_table(
        ["UP TO", *(names[i] for i in used), ""], rows, right=range(len(used) + 1), indent=2
    )


def print_matrix(pairs: list[Pair], ranks: int, display: Display) -> None:
    ranks = max(ranks, *(max(pair.sender, pair.receiver) + 1 for pair in pairs))
    width = math.ceil(ranks / _MOST_BLOCKS) if ranks > 16 else 1
    sums: Counter[tuple[int, int]] = Counter()
    for pair in pairs:
        sums[pair.sender // width, pair.receiver // width] += pair.bytes
    unit = display.memory_for(max(sums.values()) / 10)
    digits = 0 if unit.name == "B" else display.precision
    names = [
        str(first) if width == 1 else f"{first}-{min(ranks, first + width) - 1}"
        for first in range(0, ranks, width)
    ]
    heading(f"{unit.name} sent point to point, from each row's rank to each column's")
    rows = [
        [
            name,
            *(
                f"{sums[row, column] / unit.size:.{digits}f}" if (row, column) in sums else "."
                for column in range(len(names))
            ),
        ]
        for row, name in enumerate(names)
    ]
    print_table(["FROM\\TO", *names], rows, right=range(len(names) + 1), indent=2)
