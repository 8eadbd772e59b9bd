"""Prints the result of `perflow diff`."""

from dataclasses import replace

from perflow.analysis.compare.causes import NOISE, Cause
from perflow.analysis.compare.changes import Change
from perflow.analysis.compare.diff import Difference, Side
from perflow.render.table import Table
from perflow.render.terminal import heading, say, show
from perflow.symbols.names import short_name
from perflow.text import name_ranks, plural, seconds

_VALUES_SHOWN = 3
_ID_SHOWN = 12


def signed(delta_s: float) -> str:
    return f"{'-' if delta_s < 0 else '+'}{seconds(abs(delta_s))}"


def describe(cause: Cause) -> str:
    if cause.kind == NOISE:
        return "(all the rest, each within its noise)"
    if cause.kind == "run":
        return f"{cause.name}, which has runs on one side only"
    if cause.kind == "imbalance":
        where = f" in {short_name(cause.function)}" if cause.function else ""
        return f"imbalance{where}{f', on {name_ranks(cause.ranks)}' if cause.ranks else ''}"
    if cause.kind == "function":
        return short_name(cause.name)
    return f"{cause.name} in {short_name(cause.function)}" if cause.function else cause.name


def _values(change: Change, values: list[str]) -> str:
    shown = [value[:_ID_SHOWN] if change.kind == "build" else value or '""' for value in values]
    more = f" and {len(shown) - _VALUES_SHOWN} more" if len(shown) > _VALUES_SHOWN else ""
    return ", ".join(shown[:_VALUES_SHOWN]) + more if shown else "(none)"


def change_table(changes: list[Change]) -> Table:
    # One that is on one side only needs no second line for its build.
    shown = [c for c in changes if c.kind != "build" or (c.a and c.b)]
    shown.sort(key=lambda change: change.kind == "library")
    rows = [[c.kind, c.name, _values(c, c.a), _values(c, c.b)] for c in shown]
    return Table("", ["KIND", "WHAT", "A", "B"], rows, cut=[2, 3])


def print_changes(changes: list[Change], top: int) -> None:
    table = change_table(changes)
    show(replace(table, rows=table.rows[:top]))
    if table.rows[top:]:
        say(f"And {len(table.rows) - top} more. --top shows them.", indent=2)


def name_side(side: Side) -> str:
    runs = side.run_ids[0] if len(side.run_ids) == 1 else plural(len(side.run_ids), "run")
    return f"{side.selector} ({runs}, {seconds(side.elapsed_s)})"


def headline(result: Difference) -> str:
    is_real = any(cause.kind != NOISE for cause in result.causes)
    share = f" ({100 * result.delta_s / result.a.elapsed_s:+.1f} %)" if result.a.elapsed_s else ""
    verdict = "slower" if result.delta_s > 0 else "faster"
    return f"B - A: {signed(result.delta_s)}{share}, {verdict if is_real else 'which is noise'}"


def cause_table(result: Difference, top: int) -> Table:
    real = [cause for cause in result.causes if cause.kind != NOISE]
    rows = [
        [signed(c.delta_s), seconds(c.a_s), seconds(c.b_s), c.kind.replace("_", " "), describe(c)]
        for c in (*real[:top], *result.causes[len(real) :])
    ]
    if hidden := real[top:]:
        total_s = sum(cause.delta_s for cause in hidden)
        rows.insert(top, [signed(total_s), "", "", "", f"({len(hidden)} more)"])
    return Table("Causes", ["CHANGE", "A", "B", "KIND", "CAUSE"], rows, [0, 1, 2], [4])


def print_difference(result: Difference, top: int) -> None:
    say(headline(result), "bold")
    say(f"A  {name_side(result.a)}", indent=2)
    say(f"B  {name_side(result.b)}", indent=2)
    show(cause_table(result, top))
    heading("What else changed" if result.changes else "Nothing else that is recorded has changed.")
    print_changes(result.changes, 2 * top)
