"""A run's marked regions and instrumented calls as a tree, its loops, and what never ran."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from perflow.analysis.query import Connection, fetch, select
from perflow.analysis.scope import Scope, check_scope
from perflow.errors import PerFlowError
from perflow.resources import library_names
from perflow.symbols.names import SYSTEM_MODULES
from perflow.tables.sources.markers import UNTIMED

T = TypeVar("T")

_HOT_SHARE = 0.01


@dataclass(frozen=True)
class Region:
    """The mean, the extremes and the deviation are of single calls. Untimed ones have none."""

    path: list[str]
    calls: int
    sum_s: float | None
    mean_s: float | None
    min_s: float | None
    max_s: float | None
    stddev_s: float | None
    self_percent: float | None
    grown_bytes: int | None
    unfinished: int


@dataclass(frozen=True)
class LoopTime:
    """Its times are sampled CPU time. `parent` is the address of the loop around it."""

    function: str
    module: str
    file: str | None
    line: int | None
    address: int
    parent: int | None
    iterations: int | None
    self_s: float
    total_s: float
    depth: int


@dataclass(frozen=True)
class Instrumented:
    name: str
    kind: str
    module: str
    file: str | None
    line: int | None


def _in_tree_order(
    rows: list[T], key: Callable[[T], Hashable], parent: Callable[[T], Hashable]
) -> Iterator[tuple[T, int]]:
    """Each under its parent, with its depth. One whose parent is missing is a root."""
    known, children = set(map(key, rows)), defaultdict(list)
    for row in reversed(rows):
        children[parent(row) if parent(row) in known else None].append(row)
    waiting = [(row, 0) for row in children.pop(None, [])]
    while waiting:
        yield (found := waiting.pop())
        waiting += [(row, found[1] + 1) for row in children.pop(key(found[0]), [])]


def _with_deviation(region: Region) -> Region:
    if region.path[0] == UNTIMED:
        return replace(region, stddev_s=None, self_percent=None)
    # Rounding in the sum of squares would give even a single call one.
    most_s = ((region.max_s or 0) - (region.min_s or 0)) / 2
    return replace(region, stddev_s=min(region.stddev_s or 0, most_s))


def region_tree(connection: Connection, scope: Scope) -> list[Region]:
    """In the order that it prints: each under its parent, the longest first."""
    check_scope(connection, scope)
    regions = fetch(connection, Region, "region_tree", **vars(scope))
    return [
        _with_deviation(region)
        for region, _ in _in_tree_order(
            regions, lambda r: tuple(r.path), lambda r: tuple(r.path[:-1])
        )
    ]


def longest(regions: list[Region], most: int) -> list[Region]:
    """In their order. None takes longer than its parent, so they are still a tree."""
    places = sorted(range(len(regions)), key=lambda place: -(regions[place].sum_s or 0))
    return [regions[place] for place in sorted(places[:most])]


def loop_tree(connection: Connection, scope: Scope) -> list[LoopTime]:
    summed = """FROM (
        SELECT function, module, file, line, address, parent, sum(iterations)::BIGINT AS iterations,
            sum(self_s) AS self_s, sum(total_s) AS total_s, 0 AS depth
        FROM loops WHERE run_id = $1 AND ($2 IS NULL OR rank = $2) GROUP BY ALL
    ) ORDER BY total_s DESC, iterations DESC, module, address"""
    loops = select(connection, LoopTime, summed, scope.run, scope.rank)
    ordered = _in_tree_order(loops, lambda r: (r.module, r.address), lambda r: (r.module, r.parent))
    return [replace(loop, depth=depth) for loop, depth in ordered]


def coverage(connection: Connection, run_id: str) -> tuple[list[Instrumented], list[Instrumented]]:
    """The instrumented functions and library calls that ran in any rank, and the rest."""
    # A compiler may make several copies of a function.
    rest = """FROM (
        SELECT name, kind, module, file, min(line) AS line, bool_or(ran) AS ran
        FROM instrumented WHERE run_id = ? GROUP BY ALL
    ) WHERE ran = ? ORDER BY module, file, line, name"""
    return (
        select(connection, Instrumented, rest, run_id, True),
        select(connection, Instrumented, rest, run_id, False),
    )


def hot_functions(connection: Connection, run_id: str) -> dict[str, set[str]]:
    """By module, those that had a notable part of the samples, counting what they called.

    One without a name is given as BUILD_ID+ADDRESS.
    """
    query = """SELECT module, function, build_id
        FROM functions JOIN runs USING (run_id) LEFT JOIN modules USING (run_id, module)
        WHERE run_id = ? AND total_s >= ? * cpu_s AND total_s > 0
            AND (category = 'compute' OR module = app)
            AND coalesce(language, 'native') = 'native'"""
    hot = defaultdict(set)
    for module, function, build_id in connection.execute(query, [run_id, _HOT_SHARE]).fetchall():
        if build_id and function.startswith(f"{module}+0x"):
            function = build_id + function.removeprefix(module)
        if module and module not in (*SYSTEM_MODULES, *library_names()):
            hot[module].add(function)
    if not hot:
        raise PerFlowError(
            f"run {run_id} has no samples in the program's functions. Profile a longer run."
        )
    return dict(hot)
