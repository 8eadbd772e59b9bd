"""`perflow site status` in Prometheus's text format, for node_exporter's textfile collector.

Each is a gauge: those of a period fall as runs age out of it.
"""

import time
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from perflow.site.status import Status
from perflow.text import printable

Sample = tuple[dict[str, str], float]


class _Metrics:
    def __init__(self, *, by_user: bool) -> None:
        self.registry = CollectorRegistry()
        self._by_user = by_user

    def one(self, name: str, meaning: str, value: float) -> None:
        Gauge(f"perflow_{name}", meaning, registry=self.registry).set(value)

    def summed(self, name: str, meaning: str, labels: list[str], samples: Iterable[Sample]) -> None:
        """Users are summed over, unless the site asks for them."""
        labels = [label for label in labels if label != "user" or self._by_user]
        gauge = Gauge(f"perflow_{name}", meaning, labels, registry=self.registry)
        for values, amount in samples:
            named = [printable(values[label]) for label in labels]
            (gauge.labels(*named) if labels else gauge).inc(amount)

    def each(self, name: str, meaning: str, label: str, values: dict[str, float]) -> None:
        self.summed(name, meaning, [label], (({label: key}, n) for key, n in values.items()))


def _add_coverage(metrics: _Metrics, status: Status) -> None:
    runs = status.runs
    mode = "stopped" if status.is_stopped else status.mode
    metrics.each("mode", "1 for the site's mode, or for its kill switch.", "mode", {mode: 1})
    metrics.one("nodes", "Nodes that have reported.", status.nodes)
    metrics.one("silent_nodes", "Nodes with no report for an hour.", len(status.silent_nodes))
    steps = "Steps in the period, once for each of their nodes."
    metrics.each("steps", steps, "outcome", dict(status.steps))
    origins: dict[str, float] = {"automatic": runs.automatic, "other": runs.runs - runs.automatic}
    metrics.each("runs", "Runs stored in the period.", "origin", origins)
    metrics.one("users", "Users with a run in the period.", runs.users)
    metrics.one("unreadable_users", "Users left out for want of rights.", status.unreadable_users)
    omissions: dict[str, float] = {each.reason: each.runs for each in status.omissions}
    metrics.each("runs_with_omissions", "Runs in the period that lack a part.", "reason", omissions)
    metrics.one("samples", "Samples kept in the period.", runs.samples)
    metrics.one("lost_samples", "Samples lost in the period.", runs.lost_samples)
    metrics.one("lost_processes", "Processes whose spool file was lost.", runs.lost_processes)
    metrics.one("runs_missing_nodes", "Runs in the period that lack a node.", runs.missing_nodes)


def _add_costs(metrics: _Metrics, status: Status) -> None:
    runs = status.runs
    metrics.one("job_cpu_seconds", "CPU time of the period's runs.", runs.cpu_s)
    parts = {"observer": runs.observer_s, "runtime": runs.handler_s}
    metrics.each("overhead_cpu_seconds", "CPU time that PerFlow took in them.", "part", parts)
    metrics.one("allocated_core_seconds", "Core time that they held.", 3600 * runs.core_hours)
    metrics.summed(
        "wasted_core_seconds",
        "Core time that their findings cost. Two kinds may cover the same time.",
        ["kind", "user"],
        (({"kind": w.kind, "user": w.user_name}, 3600 * w.core_hours) for w in status.waste),
    )


def _add_backlog(metrics: _Metrics, status: Status) -> None:
    users = status.storage
    if status.steps_in_spools is not None:
        metrics.one("steps_in_spools", "Ended steps not yet delivered.", status.steps_in_spools)
    metrics.summed(
        "waiting_runs",
        "Runs delivered and not yet processed.",
        ["user"],
        (({"user": user.user_name}, user.waiting_runs) for user in users),
    )
    oldest_s = max((user.oldest_waiting_s or 0 for user in users), default=0)
    metrics.one("oldest_waiting_run_seconds", "The age of the oldest of them.", oldest_s)
    metrics.summed(
        "store_bytes",
        "The size of the store.",
        ["content", "user"],
        (
            ({"content": content, "user": user.user_name}, getattr(user, f"{content}_bytes"))
            for user in users
            for content in ("tables", "samples", "binaries")
        ),
    )
    metrics.one("users_at_cap", "Users at store_user_mb.", sum(user.is_full for user in users))


def metrics_text(status: Status, *, by_user: bool) -> str:
    metrics = _Metrics(by_user=by_user)
    metrics.one("status_timestamp_seconds", "When these figures were taken.", time.time())
    metrics.one("period_seconds", "How far back the figures of a period go.", status.days * 86400)
    for add in (_add_coverage, _add_costs, _add_backlog):
        add(metrics, status)
    return generate_latest(metrics.registry).decode()
