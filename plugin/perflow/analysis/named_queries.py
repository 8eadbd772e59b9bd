"""The queries that ship with PerFlow, and how much of the site they see."""

import difflib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from perflow.analysis.query import Connection, fetch
from perflow.errors import UsageError
from perflow.store import tally
from perflow.store.paths import Store
from perflow.text import hours, percent, plural

DEFAULTS = {"days": "30", "top": "20"}
RECENT = """WITH recent AS (
    FROM runs WHERE NOT only_launched AND kind != 'shared'
        AND epoch(started_at) > epoch(now()) - $days::DOUBLE * 86400)
"""


@dataclass(frozen=True)
class NamedQuery:
    name: str
    meaning: str
    parameters: list[str]
    sql: str


@dataclass(frozen=True)
class _Coverage:
    runs: int
    users: int
    core_hours: float


@cache
def named_queries() -> dict[str, NamedQuery]:
    text = Path(__file__).with_name("named.sql").read_text()
    queries = {}
    for name, meaning, body in re.findall(r"-- name: (\S+)\n-- (.*?)\n(.*?);", text, re.DOTALL):
        own = re.findall(r"-- \$(\w+: .*)", body)
        shared = [f"{key}={value}" for key, value in DEFAULTS.items()]
        queries[name] = NamedQuery(name, meaning, [*own, *shared], RECENT + body)
    return queries


def find_named(name: str) -> NamedQuery:
    if query := named_queries().get(name.strip().lower().replace("_", "-")):
        return query
    close = "".join(
        f' Did you mean "{n}"?' for n in difflib.get_close_matches(name, named_queries(), 1)
    )
    raise UsageError(f'there is no query named "{name}".{close} `perflow sql --list` has them.')


def days_of(parameters: dict[str, str]) -> float:
    try:
        return float(parameters["days"])
    except ValueError:
        raise UsageError(f'days="{parameters["days"]}" is no number. Write days=30.') from None


def prepare(connection: Connection, query: NamedQuery, days: float) -> None:
    """Computes what the query reads that is no view."""
    if query.name == "regressions":
        from perflow.analysis.compare.regressions import define_slowdowns

        define_slowdowns(connection, days)


def coverage(connection: Connection, store: Store, days: float, period: str = "") -> str:
    (seen,) = fetch(connection, _Coverage, "coverage", days=days)
    text = (
        f"this covers the {plural(seen.runs, 'run')} of {plural(seen.users, 'user')} that you may "
        f"read, with {hours(seen.core_hours)} core-hours {period or f'in {days:g} days'}."
    )
    counts = [
        node.since(int(min(days, tally.KEPT_DAYS)) + 1) for node in tally.read_published(store)
    ]
    if steps := sum(count.total() for count in counts):
        profiled = sum(count["p"] + count["a"] for count in counts)
        return f"{text} The nodes profiled {percent(profiled, steps)} of their steps."
    return f"{text} Jobs that were not profiled are not in it."
