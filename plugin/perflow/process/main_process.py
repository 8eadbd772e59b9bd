"""Chooses the process that a run is named after."""

from collections import defaultdict

from perflow.model.app import App, app_of
from perflow.store.schema import Row


def main_process(processes: list[Row]) -> tuple[App, Row] | None:
    """The application that used the most CPU, and its busiest process. A launcher only if alone."""
    known = [row for row in processes if row["exe"]]
    candidates = [row for row in known if not row["role"]] or known
    seconds: dict[App, float] = defaultdict(float)
    busiest: dict[App, Row] = {}
    for row in sorted(candidates, key=lambda row: (cpu_seconds(row), row["started_ns"] or 0)):
        app = app_of(row["exe"], row["arguments"] or [])
        seconds[app] += cpu_seconds(row)
        busiest[app] = row
    if not seconds:
        return None
    # Where all are brief, a wrapper that handed over by exec is still not the application.
    app = max(seconds, key=lambda app: seconds[app] - 0.01 * (busiest[app]["ending"] == "exec"))
    return app, busiest[app]


def cpu_seconds(row: Row) -> float:
    return float((row["user_s"] or 0) + (row["system_s"] or 0))
