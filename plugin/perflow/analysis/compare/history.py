"""`perflow history`: an application's comparable runs over time."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from statistics import median

from perflow.analysis.compare.causes import Cause
from perflow.analysis.compare.change_points import find_change_points, slope_of, spread_of
from perflow.analysis.compare.changes import Change
from perflow.analysis.compare.diff import compare_groups
from perflow.analysis.query import Connection, execute, fetch, named_rows
from perflow.analysis.runs import runs_by_id
from perflow.errors import PerFlowError

MOST_RUNS = 1000
# Of each level, the runs nearest to a step are compared.
_COMPARED = 5
_STEPS_EXPLAINED = 5


@dataclass(frozen=True)
class Point:
    run_id: str
    started_at: datetime
    elapsed_s: float
    job_id: int | None
    tag: str | None
    ranks: int
    threads: int | None
    arguments: list[str] | None
    arguments_digest: str
    gpu_busy_fraction: float | None


@dataclass(frozen=True)
class Setup:
    """What comparable runs have in common."""

    ranks: int
    threads: int | None
    arguments: list[str] | None
    runs: int
    median_s: float
    last_run_id: str


@dataclass(frozen=True)
class ChangePoint:
    run_id: str  # the first at the new level
    started_at: datetime
    before_s: float
    after_s: float
    causes: list[Cause]
    changes: list[Change]
    # Before and after, where the step is a change of either.
    ranks: tuple[int, int] | None = None
    threads: tuple[int | None, int | None] | None = None


@dataclass(frozen=True)
class History:
    """The level, its spread and its trend are those since the last step."""

    app: str
    setup: Setup
    runs: list[Point]
    level_s: float
    spread_s: float
    trend_s_per_run: float | None
    steps: list[ChangePoint]
    other_setups: list[Setup]


@dataclass(frozen=True)
class _App:
    app: str


def series_of(connection: Connection, app: str, user: str, like: str | None) -> list[list[Point]]:
    """Completed runs by setup, each oldest first. That of `like`, or the latest, is first."""
    groups = defaultdict(list)
    for row in named_rows(execute(connection, "history", app=app, user=user)):
        groups[row.pop("setup")].append(Point(**row))
    if not groups:
        known = ", ".join(row.app for row in fetch(connection, _App, "apps", user=user))
        remedy = f"Those with one: {known}." if known else "`perflow list` shows your runs."
        raise PerFlowError(f'{user} has no completed run of "{app}". {remedy}')
    series = sorted(groups.values(), key=lambda points: points[-1].started_at, reverse=True)
    series.sort(key=lambda points: all(point.run_id != like for point in points))
    if like and all(point.run_id != like for point in series[0]):
        raise PerFlowError(f"run {like} is no completed run of {app}. Name one that is.")
    return series


def _setup(points: list[Point]) -> Setup:
    last = points[-1]
    middle_s = median(point.elapsed_s for point in points)
    return Setup(last.ranks, last.threads, last.arguments, len(points), middle_s, last.run_id)


def explained(
    connection: Connection, step: ChangePoint, before: list[str], after: list[str]
) -> ChangePoint:
    """Given the ids of the runs at the two levels."""
    runs = (runs_by_id(connection, ids) for ids in (before[-_COMPARED:], after[:_COMPARED]))
    causes, changes = compare_groups(connection, *runs)
    return replace(step, causes=causes, changes=changes)


def _step(
    connection: Connection, before: list[Point], after: list[Point], *, explains: bool
) -> ChangePoint:
    levels = [median(point.elapsed_s for point in side) for side in (before, after)]
    step = ChangePoint(after[0].run_id, after[0].started_at, levels[0], levels[1], [], [])
    last, first = before[-1], after[0]
    if last.ranks != first.ranks:
        step = replace(step, ranks=(last.ranks, first.ranks))
    if last.threads != first.threads:
        step = replace(step, threads=(last.threads, first.threads))
    ids = ([point.run_id for point in side] for side in (before, after))
    return explained(connection, step, *ids) if explains else step


def _with_predecessors(points: list[Point], others: list[list[Point]]) -> list[list[Point]]:
    """The setups that differ only in ranks or threads, and each gave way to the next for good."""
    chain = [points]
    for other in sorted(others, key=lambda each: each[-1].started_at, reverse=True):
        first, last = chain[0][0], other[-1]
        if last.arguments_digest == first.arguments_digest and last.started_at < first.started_at:
            chain.insert(0, other)
    return chain


def _levels(chain: list[list[Point]]) -> list[list[Point]]:
    """Of the newest MOST_RUNS runs."""
    levels: list[list[Point]] = []
    room = MOST_RUNS
    for setup in reversed(chain):
        if points := setup[max(0, len(setup) - room) :]:
            cuts = [0, *find_change_points([point.elapsed_s for point in points]), len(points)]
            levels[:0] = [points[start:end] for start, end in pairwise(cuts)]
            room -= len(points)
    return levels


def history(connection: Connection, app: str, user: str, like: str | None) -> History:
    points, *others = series_of(connection, app, user, like)
    levels = _levels(_with_predecessors(points, others))
    latest = [point.elapsed_s for point in levels[-1]]
    steps = [
        _step(connection, before, after, explains=len(levels) - number <= _STEPS_EXPLAINED)
        for number, (before, after) in enumerate(pairwise(levels), 1)
    ]
    return History(
        app,
        _setup(points[-MOST_RUNS:]),
        [point for level in levels for point in level],
        median(latest),
        spread_of(latest),
        slope_of(latest),
        steps,
        [*map(_setup, others)],
    )
