"""The scan over all applications: which have become slower lately, and stayed so."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from statistics import median

from perflow.analysis.compare.history import Step, explained
from perflow.analysis.compare.steps import find_steps
from perflow.analysis.query import fetch
from perflow.store.paths import Store
from perflow.store.views import Catalog

# A step that is older than this is how the application now runs.
_DAYS = 30
_NEWEST_RUNS = 100
_EXPLAINED = 10


@dataclass(frozen=True)
class Regression:
    """`core_hours` is what the runs since the step have lost to it."""

    user_name: str
    app: str
    ranks: int
    runs_since: int
    core_hours: float
    step: Step


@dataclass(frozen=True)
class _Series:
    user_name: str
    app: str
    ranks: int
    cores: int
    run_ids: list[str]
    started: list[float]
    elapsed_s: list[float]


def _judge(series: _Series, percent: float) -> tuple[Regression, list[str], list[str]] | None:
    """With the runs of the two levels."""
    *_, first, cut = 0, 0, *find_steps(series.elapsed_s)
    if not cut:
        return None
    before_s, after_s = median(series.elapsed_s[first:cut]), median(series.elapsed_s[cut:])
    began = datetime.fromtimestamp(series.started[cut], UTC)
    if after_s < before_s * (1 + percent / 100) or (datetime.now(UTC) - began).days >= _DAYS:
        return None
    since = series.run_ids[cut:]
    lost = (after_s - before_s) * len(since) * series.cores / 3600
    step = Step(since[0], began, before_s, after_s, [], [])
    regression = Regression(series.user_name, series.app, series.ranks, len(since), lost, step)
    return regression, series.run_ids[first:cut], since


def find_regressions(
    store: Store, user: str | None, percent: float, *, redact: bool = False
) -> list[Regression]:
    """Of one user, or of all that may be read. The costliest come first, and have their causes."""
    with Catalog(store, user).connect({"runs"}) as connection:
        limits = {"days": _DAYS, "newest": _NEWEST_RUNS, "percent": percent}
        suspects = fetch(connection, _Series, "slower_series", **limits)
    found = [verdict for series in suspects if (verdict := _judge(series, percent))]
    found.sort(key=lambda verdict: -verdict[0].core_hours)
    regressions = [regression for regression, _, _ in found]
    for place, (regression, before, after) in enumerate(found[:_EXPLAINED]):
        catalog = Catalog(store, regression.user_name, redact=redact)
        with catalog.connect({"runs"}) as connection:
            catalog.narrow(connection, {regression.user_name}, [*before, *after])
            step = explained(connection, regression.step, before, after)
        regressions[place] = replace(regression, step=step)
    return regressions
