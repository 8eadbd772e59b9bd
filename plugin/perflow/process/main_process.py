"""Chooses the process that a run is named after."""

import bisect
from collections import defaultdict

from perflow.model.app import App, app_of
from perflow.store.schema import Row


def _ancestor_app(row: Row, processes: list[Row], apps: list[App]) -> App | None:
    own = apps[row["process_id"]]
    while row["parent_id"] is not None and row["parent_id"] < row["process_id"]:
        row = processes[row["parent_id"]]
        app = apps[row["process_id"]]
        if app.interpreter == own.interpreter and not app.may_be_worker:
            return app
    return None


def apps_of(processes: list[Row]) -> list[App]:
    """By process id. A worker has the script of its ancestor.

    R's workers are orphans. They have the script that had last started on their node, if it ran on.
    """
    apps = [app_of(row["exe"] or "[unknown]", row["arguments"] or []) for row in processes]
    scripts: dict[tuple[str, str | None], list[tuple[int, int, int]]] = defaultdict(list)
    for row, app in zip(processes, apps, strict=True):
        if app.interpreter and not app.may_be_worker:
            life = row["started_ns"] or 0, row["ended_ns"] or 0, row["process_id"]
            bisect.insort(scripts[row["host"], app.interpreter], life)
    for number, row in enumerate(processes):
        if apps[number].may_be_worker:
            started_ns, known = (
                row["started_ns"] or 0,
                scripts[row["host"], apps[number].interpreter],
            )
            last = known[: bisect.bisect_left(known, (started_ns,))][-1:]
            beside = next((apps[n] for _, ended_ns, n in last if ended_ns > started_ns), None)
            apps[number] = _ancestor_app(row, processes, apps) or beside or apps[number]
    return apps


def main_process(processes: list[Row]) -> tuple[App, Row] | None:
    """The application that used the most CPU, and its busiest process that is no worker.

    It is a launcher only if that is alone.
    """
    apps = apps_of(processes)
    known = [row for row in processes if row["exe"]]
    candidates = [row for row in known if not row["role"]] or known
    seconds: dict[App, float] = defaultdict(float)
    busiest: dict[App, Row] = {}
    for row in sorted(candidates, key=lambda row: (cpu_seconds(row), row["started_ns"] or 0)):
        app = apps[row["process_id"]]
        seconds[app] += cpu_seconds(row)
        if app not in busiest or app == app_of(row["exe"], row["arguments"] or []):
            busiest[app] = row
    if not seconds:
        return None
    # Where all are brief, a wrapper that handed over by exec is still not the application.
    app = max(seconds, key=lambda app: seconds[app] - 0.01 * (busiest[app]["ending"] == "exec"))
    return app, busiest[app]


def cpu_seconds(row: Row) -> float:
    return float((row["user_s"] or 0) + (row["system_s"] or 0))


def wanted_seconds(thread: Row) -> float:
    """On a CPU, or waiting for one."""
    return cpu_seconds(thread) + float(thread["waiting_for_cpu_s"] or 0)
