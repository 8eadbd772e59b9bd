"""The pages of a run, a comparison and a history, as `--html` makes them."""

import re
from contextlib import suppress
from dataclasses import replace

from perflow.analysis.compare.diff import call_trees, difference
from perflow.analysis.compare.history import history
from perflow.analysis.compare.scaling import OneSizeError, scaling
from perflow.analysis.query import Connection
from perflow.analysis.report import build_report
from perflow.analysis.runs import Run, open_views, refuse_trace
from perflow.analysis.scope import Scope
from perflow.errors import PerFlowError, UsageError
from perflow.render.html.compare import diff_page, history_page
from perflow.render.html.page import Served, address, cut_name, history_address
from perflow.render.html.run import run_page
from perflow.render.table import Link
from perflow.serve.index import Index
from perflow.store.catalog import Catalog

_TOP = 20


def _owners(index: Index, run_ids: list[str]) -> set[str]:
    """Another user's run is like one that does not exist."""
    for everyone in (False, True):
        with index.current(everyone=everyone) as kept:
            query = "SELECT run_id, user_name FROM runs WHERE list_contains(?, run_id)"
            found = kept.execute(query, [run_ids]).fetchall()
        if not (missing := set(run_ids) - {run_id for run_id, _ in found}):
            return {user for _, user in found}
    raise PerFlowError(f"there is no run {min(missing)} that you may read. It may be deleted.")


def _opened(index: Index, run_ids: list[str]) -> tuple[Connection, list[Run]]:
    if not all(re.fullmatch(r"r[0-9a-f]{3,64}", run_id) for run_id in run_ids):
        raise UsageError("that is no run's id. Choose a run from the list.")
    catalog = Catalog(index.store, folders=index.folders_of(_owners(index, run_ids)))
    connection, found = open_views(catalog, *run_ids)
    return connection, [runs[0] for runs in found]


def _history_link(run: Run) -> list[Link]:
    if not run.app:
        return []
    target = history_address(run.app, run.user_name, run.run_id)
    return [Link(f"History of {cut_name(run.app)}", target)]


def page_of_run(index: Index, run_id: str, rank: int | None, served: Served) -> str:
    connection, (run,) = _opened(index, [run_id])
    related = _history_link(run)
    if job := run.array_job_id or run.het_job_id or run.job_id:
        related.append(Link(f"All runs of job {job}", address("", user=run.user_name, job=job)))
    with connection:
        refuse_trace(connection, run)
        report = build_report(connection, run, Scope(run.run_id, rank), _TOP)
        return run_page(connection, report, replace(served, related=related))


def page_of_diff(index: Index, run_ids: list[str], served: Served) -> str:
    """The older run is A."""
    if len(run_ids) != 2:
        raise UsageError("a comparison takes two runs. Go back, and tick two.")
    connection, runs = _opened(index, run_ids)
    a, b = sorted(runs, key=lambda run: run.started_at.timestamp() if run.started_at else 0)
    sides = [(f"job {run.step}" if run.step else run.app or "?", [run]) for run in (a, b)]
    related = [
        Link(f"Run {name}", address("run", id=run.run_id)) for name, run in (("A", a), ("B", b))
    ]
    with connection:
        result, trees = difference(connection, *sides), call_trees(connection, *sides)
    return diff_page(result, trees, replace(served, related=[*related, *_history_link(b)]))


def page_of_history(index: Index, app: str, user: str, like: str, served: Served) -> str:
    """A run that did not complete has no history of its own, so the latest setup's is shown."""
    with index.current(everyone=False):
        catalog = Catalog(index.store, user)
    with catalog.connect() as connection:
        query = "SELECT run_id FROM comparable_runs WHERE run_id = ? AND app = ?"
        (comparable,) = connection.execute(query, [like, app]).fetchone() or (None,)
        found, sizes = history(connection, app, user, comparable), None
        with suppress(OneSizeError):
            sizes = scaling(connection, app, user, comparable)
    related = [Link(f"All runs of {cut_name(app)}", address("", user=user, app=app))]
    return history_page(found, sizes, replace(served, related=related))
