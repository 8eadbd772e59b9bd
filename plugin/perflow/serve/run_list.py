"""The list of runs: its filters, its order and its page."""

from collections.abc import Callable
from dataclasses import dataclass

from perflow.analysis.query import Connection, bound, named_rows
from perflow.errors import UsageError
from perflow.render.html.page import Served, address, cut_name, history_address, render_page
from perflow.render.table import Link
from perflow.serve.index import PERIODS, midnight
from perflow.serve.request import choice_of, number_of, text_of
from perflow.store.paths import own_name
from perflow.store.schema import Row
from perflow.text import hours, instant, plural, seconds

EVERYONE = "*"
_PAGE_ROWS = 100
_MOST_WORDS = 20
_MOST_APPS = 200
_SEARCHED = (
    "concat_ws(' ', run_id, step, job_id, app, command, tag, job_name, account, user_name, finding)"
)
# By the name in the address. Each value is bound as a parameter of that name.
_FILTERS = {
    "user": "user_name = $user",
    "app": "app = $app",
    "state": "state = $state",
    "job": "whole_job = $job",
    "account": "account = $account",
    "finding": "run_id IN (SELECT run_id FROM findings WHERE kind = $finding)",
    "host": "run_id IN (SELECT run_id FROM ranks WHERE host = $host)",
    "days": "epoch(started_at) > $midnight - $days::INTEGER * 86400",
}


def share(value: float | None) -> str:
    return "" if value is None else f"{100 * value:z.0f} %"


def _app(run: Row) -> str:
    history = history_address(run["app"], run["user_name"], run["run_id"])
    return Link(cut_name(run["app"]), history) if run["app"] else "?"


@dataclass(frozen=True)
class _Column:
    title: str
    order: str  # in SQL
    cell: Callable[[Row], str]
    style: str = "brief"
    meaning: str = ""

    @property
    def starts_descending(self) -> bool:
        return "number" in self.style or self.order in ("started_at", "job_id")


def _job(run: Row) -> str:
    return Link(run["step"] or run["run_id"][:8], address("run", id=run["run_id"]))


_COLUMNS = {
    "job": _Column("Job", "job_id", _job),
    "user": _Column("User", "user_name", lambda r: r["user_name"]),
    "app": _Column("Program", "app", _app, "app", "A click on one opens its history"),
    "started": _Column(
        "Started", "started_at", lambda r: instant(r["started_at"])[:16], "brief date"
    ),
    "elapsed": _Column("Elapsed", "elapsed_s", lambda r: seconds(r["elapsed_s"]), "number"),
    "cpus": _Column(
        "CPUs", "cpus_allocated", lambda r: f"{r['cpus_allocated'] or ''}", "number extra"
    ),
    "cost": _Column(
        "Core-h", "core_hours", lambda r: hours(r["core_hours"]), "number extra", "Core-hours held"
    ),
    "use": _Column(
        "CPU use",
        "cpu_use",
        lambda r: share(r["cpu_use"]),
        "number",
        "How much of its CPUs' time it used",
    ),
    "efficiency": _Column(
        "Efficiency",
        "efficiency",
        lambda r: share(r["efficiency"]),
        "number",
        "Parallel efficiency: how much of the time of the cores in use was useful work",
    ),
    "state": _Column("State", "state", lambda r: (r["state"] or "").lower().replace("_", " ")),
    "finding": _Column("First finding", "finding", lambda r: cut_name(r["finding"] or ""), "text"),
}


@dataclass(frozen=True)
class _Heading:
    link: Link
    style: str
    meaning: str
    order: str | None


def is_of_others() -> bool:
    return text_of("user") not in ("", own_name())


class RunList:
    def __init__(self, kept: Connection, *, is_staff: bool) -> None:
        self._kept, self._is_staff = kept, is_staff
        given = {name: text_of(name) for name in ("q", *_FILTERS) if is_staff or name != "host"}
        given["sort"] = choice_of("sort", ["", *_COLUMNS, *(f"-{key}" for key in _COLUMNS)], "")
        self._given = {name: value for name, value in given.items() if value}
        self._page = max(1, number_of("page") or 1)
        self._user = given["user"] or own_name()
        words = given["q"].lower().split()
        if len(words) > _MOST_WORDS:
            raise UsageError(f"a search takes {_MOST_WORDS} words at most. Leave some out.")
        self._values: Row = self._given | {"user": self._user, "midnight": midnight()}
        self._values |= {"days": number_of("days")} | {f"w{n}": w for n, w in enumerate(words)}
        self._whose = "NOT only_launched"
        self._whose += "" if self._user == EVERYONE else f" AND {_FILTERS['user']}"
        conditions = [_FILTERS[name] for name in _FILTERS if name in self._given and name != "user"]
        conditions += [f"contains(lower({_SEARCHED}), $w{n})" for n in range(len(words))]
        self._where = " AND ".join([self._whose, *conditions])

    def _rows(self, query: str) -> list[Row]:
        return named_rows(self._kept.execute(query, bound(query, self._values)))

    def _link(self, text: str, **changed: object) -> Link:
        return Link(text, address("", **self._given | changed))

    def _menus(self) -> list[tuple[str, str, dict[str, str]]]:
        def menu(name: str, first: dict[str, str], query: str) -> dict[str, str]:
            values = {row["value"] for row in self._rows(query)} | {self._given.get(name, "")}
            return first | {v: cut_name(v) for v in sorted(filter(None, values - first.keys()))}

        own, any_ = f"FROM runs WHERE {self._whose}", {"": "any"}
        apps = f"SELECT app AS value {own} GROUP BY 1 ORDER BY count(*) DESC LIMIT {_MOST_APPS}"
        kinds = f"SELECT DISTINCT kind AS value FROM findings SEMI JOIN ({own}) USING (run_id)"
        periods = {
            str(days): f"last {days} days"
            for days in (*PERIODS, self._values["days"])
            if days is not None
        }
        menus = [
            ("app", "Program", menu("app", any_, apps)),
            ("state", "State", menu("state", any_, f"SELECT DISTINCT state AS value {own}")),
            ("finding", "Finding", menu("finding", any_, kinds)),
            ("days", "Started", {"": "any time"} | periods),
        ]
        if self._is_staff:
            users = "SELECT DISTINCT user_name AS value FROM runs"
            menus.insert(0, ("user", "User", menu("user", {"": "me", EVERYONE: "everyone"}, users)))
        return menus

    def _heading(self, key: str, sort: str) -> _Heading:
        column, order = _COLUMNS[key], {key: "ascending", f"-{key}": "descending"}.get(sort)
        goes_down = order == "ascending" if order else column.starts_descending
        link = self._link(column.title, sort=f"-{key}" if goes_down else key)
        return _Heading(link, column.style, column.meaning, order)

    def page(self, served: Served) -> str:
        sort, first = self._given.get("sort", "-started"), (self._page - 1) * _PAGE_ROWS
        order = _COLUMNS[sort.lstrip("-")].order + (" DESC" if sort[0] == "-" else "")
        chosen = f"FROM runs WHERE {self._where}"
        (sums,) = self._rows(f"SELECT count(*) AS runs, sum(core_hours) AS hours {chosen}")
        runs = self._rows(
            f"{chosen} ORDER BY {order} NULLS LAST, started_at DESC, run_id "
            f"LIMIT {_PAGE_ROWS} OFFSET {first}"
        )
        keys = [key for key in _COLUMNS if key != "user" or self._user == EVERYONE]
        count = f"{plural(sums['runs'], 'run')}, with {hours(sums['hours'] or 0)} core-hours."
        if sums["runs"] > _PAGE_ROWS:
            count += f" These are {first + 1:,} to {first + len(runs):,}."
        pages = [self._link("Previous page", page=self._page - 1)] if first else []
        if first + _PAGE_ROWS < sums["runs"]:
            pages.append(self._link("Next page", page=self._page + 1))
        without_menu = {
            name: self._given[name] for name in ("job", "account", "host") if name in self._given
        }
        whose = {own_name(): "Your runs", EVERYONE: "Everyone's runs"}
        return render_page(
            "list",
            ["page", "list", "running"],
            None,
            served,
            title=whose.get(self._user, f"{cut_name(self._user)}'s runs"),
            given=self._given,
            menus=self._menus(),
            kept=without_menu | ({"sort": sort} if "sort" in self._given else {}),
            narrowed=[
                (f"{name} {value}", self._link("✕", **{name: None}))
                for name, value in without_menu.items()
            ],
            columns=[self._heading(key, sort) for key in keys],
            rows=[(run["run_id"], [_COLUMNS[key].cell(run) for key in keys]) for run in runs],
            count=count,
            pages=pages,
            why_empty="No run fits. Try fewer words or filters."
            if self._given.keys() - {"sort"} or first
            else "There are no runs yet. Make one with `srun --perflow ./app` or "
            "`perflow run -- ./app`.",
        )
