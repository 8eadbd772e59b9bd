"""Finds the applications that have become slower lately, and stayed so."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from statistics import median

from perflow.analysis.compare.change_points import find_change_points
from perflow.analysis.compare.history import ChangePoint, explained
from perflow.analysis.compare.volumes import RunBytes, bytes_by_run, volumes_among
from perflow.analysis.query import Connection, execute, fetch
from perflow.store.catalog import Catalog
from perflow.store.paths import Store
from perflow.store.site_views import SiteViews

# A step that is older than this is how the application now runs.
_DAYS = 30
DEFAULT_PERCENT = 10
_NEWEST_RUNS = 100
_EXPLAINED = 10
_SETUP = "user_name", "app", "ranks", "threads", "arguments"


@dataclass(frozen=True)
class Regression:
    """`core_hours` is what the runs since the step have lost to it."""

    user_name: str
    app: str
    ranks: int
    runs_since: int
    core_hours: float
    step: ChangePoint


@dataclass(frozen=True)
class _Series:
    user_name: str
    app: str
    ranks: int
    threads: int | None
    arguments: list[str] | None
    cores: int
    run_ids: list[str]
    started: list[float]
    times_s: list[float]


@dataclass(frozen=True)
class _Slowdown:
    series: _Series
    regression: Regression
    before: list[str]  # the ids of the runs at the earlier level
    since: list[str]


def _judge(series: _Series, percent: float, days: float) -> _Slowdown | None:
    """A regression is a series' last step, if that is recent and upward by `percent` or more."""
    starts = [0, *find_change_points(series.times_s)]  # of each level
    if len(starts) < 2:
        return None
    first, cut = starts[-2:]
    before_s, after_s = median(series.times_s[first:cut]), median(series.times_s[cut:])
    began = datetime.fromtimestamp(series.started[cut], UTC)
    age_days = (datetime.now(UTC) - began) / timedelta(days=1)
    if after_s < before_s * (1 + percent / 100) or age_days >= days:
        return None
    since = series.run_ids[cut:]
    lost = (after_s - before_s) * len(since) * series.cores / 3600
    step = ChangePoint(since[0], began, before_s, after_s, [], [])
    regression = Regression(series.user_name, series.app, series.ranks, len(since), lost, step)
    return _Slowdown(series, regression, series.run_ids[first:cut], since)


def _has_larger_input(known: dict[str, RunBytes], slowdown: _Slowdown) -> bool:
    step = slowdown.regression.step
    read = volumes_among(known, slowdown.before, slowdown.since).get("read")
    return read is not None and read.explains(step.after_s / step.before_s)


def _scan(connection: Connection, percent: float, days: float) -> list[_Slowdown]:
    """The costliest first."""
    limits = {"days": days, "newest": _NEWEST_RUNS, "percent": percent}
    suspects = fetch(connection, _Series, "slower_series", **limits)
    found = [slowdown for series in suspects if (slowdown := _judge(series, percent, days))]
    known = bytes_by_run(connection, [run for each in found for run in (*each.before, *each.since)])
    found = [slowdown for slowdown in found if not _has_larger_input(known, slowdown)]
    return sorted(found, key=lambda slowdown: -slowdown.regression.core_hours)


def define_slowdowns(connection: Connection, days: float) -> None:
    """Makes the table `slowdowns`, which the named query `regressions` reads."""
    rows = [
        {name: getattr(each.series, name) for name in _SETUP}
        | {
            "before_s": each.regression.step.before_s,
            "now_s": each.regression.step.after_s,
            "last_run": each.series.run_ids[-1],
            "last_before": each.before[-1],
            "began": each.regression.step.started_at.timestamp(),
            "runs_since": each.regression.runs_since,
            "core_hours": each.regression.core_hours,
        }
        for each in _scan(connection, DEFAULT_PERCENT, days)
    ]
    execute(connection, "slowdowns", rows=json.dumps(rows))


def find_regressions(
    store: Store, user: str | None, percent: float, *, redact: bool = False
) -> list[Regression]:
    """Of one user, or of all that may be read. The costliest come first, and have their causes."""
    views = {"runs", "comparable_runs", "programs"}
    with SiteViews(store, _DAYS, user).connect(views) as connection:
        found = _scan(connection, percent, _DAYS)
    regressions = [slowdown.regression for slowdown in found]
    for place, slowdown in enumerate(found[:_EXPLAINED]):
        owner = slowdown.series.user_name
        catalog = Catalog(store, owner, redact=redact)
        with catalog.connect({"runs"}) as connection:
            catalog.narrow(connection, {owner}, [*slowdown.before, *slowdown.since])
            step = explained(connection, slowdown.regression.step, slowdown.before, slowdown.since)
        regressions[place] = replace(slowdown.regression, step=step)
    return regressions
