"""The staff's views of the whole site. Each row leads down to its runs."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from perflow.analysis.named_queries import RECENT, coverage, find_named
from perflow.analysis.query import Connection, bound, named_rows, queries_in
from perflow.render.html.page import Served, address, cut_name, history_address, render_page
from perflow.render.table import Link, Table
from perflow.serve.index import PERIODS, midnight
from perflow.serve.request import choice_of, text_of
from perflow.serve.run_list import EVERYONE, share
from perflow.store.paths import Store
from perflow.store.schema import Row
from perflow.symbols.names import short_name
from perflow.text import hours, seconds

_TOP = 100
_OWN = {
    name: RECENT + query for name, query in queries_in(Path(__file__).with_suffix(".sql")).items()
}
# A cell is made from its row and the period.
_Cell = Callable[[Row, int], str]


@dataclass(frozen=True)
class _View:
    title: str
    meaning: str
    query: str
    numbers: dict[str, _Cell]
    names: dict[str, _Cell]
    values: Row = field(default_factory=dict)


def _hours(column: str) -> _Cell:
    return lambda row, _: hours(row[column])


def _count(column: str) -> _Cell:
    return lambda row, _: f"{row[column]:,}"


def _runs(shown: str, **filters: str) -> _Cell:
    """A column's text, as a link to the list with filters that are set from other columns."""

    def cell(row: Row, days: int) -> str:
        given = {name: row[column] for name, column in filters.items()}
        chosen = {"user": EVERYONE, "days": days, "sort": "-cost"} | given
        return "?" if None in given.values() else Link(cut_name(row[shown]), address("", **chosen))

    return cell


def _run(column: str) -> _Cell:
    return lambda row, _: Link(row[column], address("run", id=row[column])) if row[column] else ""


def _code(row: Row, days: int) -> str:
    name = short_name(row["function"]) if row["function"] else row["module"] or "?"
    target = address("site", view="code", function=row["function"], module=row["module"], days=days)
    return Link(cut_name(name), target)


def _history(row: Row, _: int) -> str:
    target = history_address(row["app"], row["user_name"], row["last_run"])
    return Link(cut_name(row["app"]), target)


def _waste(noun: str) -> _View:
    return _View(
        f"Waste by {noun}",
        "The core-hours that were held and left idle, and those that each run's first finding "
        "cost. The two may overlap.",
        _OWN["waste"],
        {"Idle": _hours("idle_hours"), "First findings": _hours("finding_hours")}
        | {"Held": _hours("held_hours"), **_RUNS},
        {noun.capitalize(): _runs("name", **{noun: "name"}), "Idlest run": _run("worst_run")},
        {"by_account": noun == "account"},
    )


_RUNS, _USERS = {"Runs": _count("runs")}, {"Users": _count("users")}
_CPU_HOURS = {"CPU-hours": _hours("cpu_hours")}
_WHOSE = {
    "User": _runs("user_name", user="user_name"),
    "Program": _runs("app", user="user_name", app="app"),
}
_VIEWS = {
    "apps": _View(
        "Applications",
        find_named("apps").meaning,
        find_named("apps").sql,
        {"Core-hours": _hours("core_hours"), **_RUNS, **_USERS}
        | {"Parallel efficiency": lambda row, _: share(row["parallel_efficiency"])},
        {"Program": _runs("app", app="app")},
    ),
    "functions": _View(
        "Functions",
        find_named("functions").meaning,
        _OWN["code"],
        _CPU_HOURS | _RUNS | _USERS,
        {"Function": _code, "Module": lambda row, _: row["module"] or ""},
        {"of_libraries": False},
    ),
    "libraries": _View(
        "Libraries",
        "The libraries and programs whose own code used the most CPU time.",
        _OWN["code"],
        _CPU_HOURS | _RUNS | _USERS,
        {"Module": _code},
        {"of_libraries": True},
    ),
    "users": _waste("user"),
    "accounts": _waste("account"),
    "findings": _View(
        "Findings",
        find_named("wasted").meaning,
        find_named("wasted").sql,
        {"Core-hours": _hours("core_hours"), **_RUNS},
        {"Finding": _runs("kind", user="user_name", app="app", finding="kind"), **_WHOSE}
        | {"Worst run": _run("worst_run")},
    ),
    "gpus": _View(
        "Idle GPUs",
        find_named("wasted-gpus").meaning,
        find_named("wasted-gpus").sql,
        {"Idle": _hours("idle_gpu_hours"), "Never used": _hours("unused_gpu_hours")}
        | {"Held": _hours("gpu_hours"), **_RUNS},
        _WHOSE | {"Worst run": _run("worst_run")},
    ),
    "nodes": _View(
        "Slow nodes",
        find_named("slow-nodes").meaning,
        find_named("slow-nodes").sql,
        {"Times as long": lambda row, _: f"{row['times_as_long']:.2f}", **_RUNS}
        | {"Programs": _count("apps")},
        {"Node": _runs("host", host="host")},
    ),
    "regressions": _View(
        "Regressions",
        find_named("regressions").meaning,
        _OWN["regressions"],
        {
            "Core-hours lost": _hours("core_hours"),
            "Before": lambda row, _: seconds(row["before_s"]),
            "Now": lambda row, _: seconds(row["now_s"]),
            "Runs since": _count("runs_since"),
            "Ranks": _count("ranks"),
        },
        {
            "Since": lambda row, _: f"{datetime.fromtimestamp(row['began']):%Y-%m-%d}",
            "User": _WHOSE["User"],
            "Program": _history,
            "Why": lambda row, _: Link(
                "compare", address("diff", run=[row["last_before"], row["last_run"]])
            ),
        },
    ),
}


def _users_of_code(function: str, module: str) -> _View:
    return _View(
        cut_name(short_name(function) if function else module),
        f"Who spent the time in {f'this function of {module}' if function else 'its own code'}.",
        _OWN["code_users"],
        _CPU_HOURS | _RUNS,
        _WHOSE | {"Costliest run": _run("costliest_run")},
        {"function": function or None, "module": module},
    )


def site_page(kept: Connection, store: Store, served: Served) -> str:
    name = choice_of("view", [*_VIEWS, "code"], "apps")
    period = int(choice_of("days", [*map(str, PERIODS)], "30"))
    code = {key: text_of(key) for key in ("function", "module")}
    view = _VIEWS.get(name) or _users_of_code(**code)
    since = midnight() - period * 86400
    values = {"days": (time.time() - since) / 86400, "period": period, "top": _TOP} | view.values
    cells = view.numbers | view.names
    found = named_rows(kept.execute(view.query, bound(view.query, values)))
    rows = [[cell(row, period) for cell in cells.values()] for row in found]
    views = [Link(v.title, address("site", view=key, days=period)) for key, v in _VIEWS.items()]
    periods = [Link(f"{n} days", address("site", view=name, days=n, **code)) for n in PERIODS]
    seen = coverage(kept, store, values["days"], f"since {datetime.fromtimestamp(since):%Y-%m-%d}")
    return render_page(
        "site",
        ["page"],
        None,
        served,
        title=f"The site · {view.title}",
        views=(views, view.title),
        periods=(periods, f"{period} days"),
        meaning=view.meaning + (f" These are the first {_TOP}." if len(rows) == _TOP else ""),
        rows=Table("", list(cells), rows, range(len(view.numbers))),
        coverage=seen[0].upper() + seen[1:],
    )
