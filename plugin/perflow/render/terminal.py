"""Aligned text for a terminal. All of it passes through `printable`, and none is markup."""

import datetime
import decimal
import itertools
import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from perflow.render.data import plain
from perflow.render.table import Table
from perflow.text import instant, printable

# A table's columns are as wide as its first so many rows need. Later rows stream.
_MEASURED_ROWS = 10_000
_NARROWEST_CUT = 24


def say(text: str = "", style: str = "", indent: int = 0) -> None:
    """One paragraph. Only a terminal gets it wrapped, so that a pipe can search it."""
    if not sys.stdout.isatty():
        print(" " * indent + printable(text))
        return
    console = Console(highlight=False)
    for line in Text(printable(text), style).wrap(console, max(20, console.width - indent)):
        line.rstrip()
        console.print(" " * indent, line, sep="", soft_wrap=True)


def heading(text: str) -> None:
    print()
    say(text, "bold")


def _fit(widths: list[int], cut: Sequence[int], indent: int) -> None:
    excess = indent + sum(widths) + 2 * (len(widths) - 1) - shutil.get_terminal_size().columns
    while excess > 0 and widths[widest := max(cut, key=lambda i: widths[i])] > _NARROWEST_CUT:
        widths[widest] -= 1
        excess -= 1


def print_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    right: Iterable[int] = (),
    cut: Sequence[int] = (),
    indent: int = 0,
) -> None:
    """The columns in `right` align right. Those in `cut` are shortened to fit a terminal."""
    lines = ([printable(cell) for cell in row] for row in itertools.chain([columns], rows))
    measured = list(itertools.islice(lines, _MEASURED_ROWS))
    widths = [max(cell_len(line[i]) for line in measured) for i in range(len(columns))]
    cut = cut if sys.stdout.isatty() else ()
    if cut:
        _fit(widths, cut, indent)
    right = set(right)
    for number, line in enumerate(itertools.chain(measured, lines)):
        cells = []
        for i, cell in enumerate(line):
            if i in cut and cell_len(cell) > widths[i]:
                cell = set_cell_size(cell, widths[i] - 1) + "…"
            padding = " " * (widths[i] - cell_len(cell))
            cells.append(padding + cell if i in right else cell + padding)
        text = (" " * indent + "  ".join(cells)).rstrip()
        if number == 0 and sys.stdout.isatty():
            Console().print(Text(text, "dim"), soft_wrap=True)
        else:
            print(text)


def show(table: Table) -> None:
    """Under its title, if it has rows."""
    if table.rows and table.title:
        heading(table.title)
    if table.rows:
        columns = [column.upper() for column in table.columns]
        print_table(columns, table.rows, right=table.right, cut=table.cut, indent=2)


def _value(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.1f}"
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return instant(value)
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(plain(value), ensure_ascii=False)
    return str(value)


def print_values(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A table of whatever a query returned."""
    rows = iter(rows)
    first = list(itertools.islice(rows, 100))
    numbers = {
        i
        for row in first
        for i, value in enumerate(row)
        if isinstance(value, int | float | decimal.Decimal) and not isinstance(value, bool)
    }
    cells = ([_value(value) for value in row] for row in itertools.chain(first, rows))
    print_table(columns, cells, right=numbers)
