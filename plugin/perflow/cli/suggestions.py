"""What the shell offers for a word that is half typed. Nothing here writes or processes a run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from perflow.errors import PerFlowError

if TYPE_CHECKING:
    from perflow.analysis.runs import Run

Suggest = Callable[[click.Context, click.Parameter, str], list[str]]

_NEWEST_RUNS = 200
_SETTINGS = "freq=", "unwind=fp", "tag=", "nompi", "waits", "io", "heap", "heap=exact", "mem", "off"
# The shell puts a suggestion on the command line unquoted.
_PLAIN = re.compile(r"[\w.,:=+@%/-]+")


def _suggesting(words: Callable[[str], Iterable[str | None]]) -> Suggest:
    def suggest(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
        try:
            found = dict.fromkeys(words(typed))
        except (OSError, PerFlowError):
            return []
        return [w for w in found if w and w.startswith(typed) and _PLAIN.fullmatch(w)]

    return suggest


def _own_runs() -> list[Run]:
    from perflow.analysis.runs import list_runs
    from perflow.store.catalog import Catalog
    from perflow.store.paths import Store, own_name

    connection = Catalog(Store.locate(), own_name()).connect({"runs"})
    return list_runs(connection, _NEWEST_RUNS, everything=False)


@_suggesting
def runs(_typed: str) -> Iterable[str | None]:
    yield "last"
    for run in _own_runs():
        yield from (run.tag and f"tag:{run.tag}", str(run.job_id or ""), run.run_id)


@_suggesting
def apps(_typed: str) -> Iterable[str | None]:
    return (run.app for run in _own_runs())


@_suggesting
def spec_items(typed: str) -> Iterable[str]:
    from perflow.grammar import known_events

    before = typed[: typed.rfind(",") + 1]
    return (before + item for item in (*(event.name for event in known_events()), *_SETTINGS))


@_suggesting
def query_names(_typed: str) -> Iterable[str]:
    from perflow.analysis.named_queries import named_queries

    return named_queries()
