"""A run's marked regions as a tree, across its threads and ranks."""

from collections import defaultdict
from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch
from perflow.analysis.report import Scope, check_scope


@dataclass(frozen=True)
class Region:
    """The mean, the extremes and the deviation are of single calls."""

    path: list[str]
    calls: int
    sum_s: float
    mean_s: float
    min_s: float
    max_s: float
    stddev_s: float
    self_percent: float
    grown_bytes: int | None
    unfinished: int


def region_tree(connection: Connection, scope: Scope) -> list[Region]:
    """In the order that it prints: each under its parent, the longest first."""
    check_scope(connection, scope)
    children = defaultdict(list)
    for region in fetch(connection, Region, "region_tree", **vars(scope)):
        children[tuple(region.path[:-1])].append(region)
    ordered, waiting = [], children[()][::-1]
    while waiting:
        ordered.append(region := waiting.pop())
        waiting += children[tuple(region.path)][::-1]
    return ordered
