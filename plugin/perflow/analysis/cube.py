"""A run's costs by ranks, time and call path, in bins that are few enough for a page."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perflow.analysis.flame import Tree, grow_tree
from perflow.analysis.query import Connection, execute, fetch
from perflow.analysis.scope import Scope
from perflow.analysis.walls import wall_by_row, wall_paths
from perflow.model.categories import CATEGORIES

MOST_ROWS = 128
MOST_CELLS = 400_000
CPU, WALL, WAITS = "cpu", "wall", "waits"
# With more than this part of the time outside user mode, CPU time alone would mislead.
_NOTABLY_OFF = 0.1


@dataclass(frozen=True)
class Bins:
    """Rows of ranks, and columns of time. Without a timeline there is one column, of no width."""

    first_rank: int
    ranks: int
    ranks_per_row: int
    steps: int
    step_s: float
    steps_per_column: int = 1

    @property
    def rows(self) -> int:
        return math.ceil(self.ranks / self.ranks_per_row)

    @property
    def columns(self) -> int:
        return math.ceil(self.steps / self.steps_per_column)


@dataclass(frozen=True)
class Cells:
    """One metric. `keys` has the rows, columns and nodes. Row -1 is what ran outside the ranks."""

    keys: NDArray[np.int64]
    values: NDArray[np.float64]

    def merged(self, rows: int, columns: int) -> "Cells":
        """With so many of each in one."""
        row, column, node = self.keys // [[rows], [columns], [1]]
        packed, index = np.unique((row + 1) << 40 | column << 24 | node, return_inverse=True)
        keys = np.stack([(packed >> 40) - 1, packed >> 24 & 0xFFFF, packed & 0xFFFFFF])
        return Cells(keys, np.bincount(index, self.values, len(packed)).astype(np.float64))


@dataclass(frozen=True)
class Cube:
    """`heat` has the CPU seconds of each category, by the rows and columns of `heat_bins`."""

    tree: Tree
    bins: Bins
    metrics: dict[str, Cells]
    heat_bins: Bins
    heat: dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class _Extent:
    first_rank: int | None
    last_rank: int | None
    step_s: float | None
    last_s: float | None


@dataclass(frozen=True)
class _Path:
    path_id: int
    frames: list[str]
    modules: list[str | None]
    category: str
    weight: float


def _finest_bins(connection: Connection, scope: Scope) -> Bins:
    (extent,) = fetch(connection, _Extent, "extent", **vars(scope))
    first = extent.first_rank or 0
    ranks = (extent.last_rank or 0) - first + 1
    steps = round((extent.last_s or 0) / extent.step_s) + 1 if extent.step_s else 1
    return Bins(first, ranks, math.ceil(ranks / MOST_ROWS), steps, extent.step_s or 0)


def _cells(connection: Connection, query: str, **parameters: Any) -> Cells:
    found: Any = execute(connection, query, **parameters).fetchnumpy()
    keys = np.stack([found[name] for name in ("row", "column", "node")]).astype(np.int64)
    return Cells(keys, np.asarray(found["value"], np.float64)).merged(1, 1)


def _heat(tree: Tree, bins: Bins, cpu: Cells) -> dict[str, NDArray[np.float64]]:
    kinds = np.array([CATEGORIES.index(kind) for kind in tree.kinds])
    in_ranks = cpu.keys[0] >= 0
    row, column, node = cpu.keys[:, in_ranks]
    shape = len(CATEGORIES), bins.rows, bins.columns
    places = np.ravel_multi_index((kinds[node], row, column), shape, mode="clip")
    sums = np.bincount(places, cpu.values[in_ranks], int(np.prod(shape)))
    grids = sums.astype(np.float64).reshape(shape)
    return {name: grid for name, grid in zip(CATEGORIES, grids, strict=True) if grid.any()}


def build_cube(connection: Connection, scope: Scope, events: list[str]) -> Cube:
    paths = fetch(connection, _Path, "path_weights", **vars(scope))
    walls = wall_paths(connection, scope)
    total_s = sum(wall.wall_s for wall in walls)
    tree, nodes = grow_tree(
        [
            *((list(zip(p.frames, p.modules, strict=True)), p.category, p.weight) for p in paths),
            *((wall.functions, wall.category, wall.wall_s / total_s) for wall in walls),
        ]
    )
    wall_nodes = dict(zip((wall.key for wall in walls), nodes[len(paths) :], strict=True))
    columns = {"path_id": [path.path_id for path in paths], "node": nodes[: len(paths)]}
    connection.register("nodes", pa.table({k: pa.array(v, pa.int32()) for k, v in columns.items()}))
    bins = finest = _finest_bins(connection, scope)
    where = vars(scope) | {"first": bins.first_rank, "ranks_per_row": bins.ranks_per_row}
    metrics = {CPU: _cells(connection, "cells_in_time" if bins.step_s else "cells_of_cpu", **where)}
    if walls:
        rows_of = wall_by_row(connection, scope, bins.first_rank, bins.ranks_per_row)
        keys = np.array([(each.row, 0, wall_nodes[each.key]) for each in rows_of], np.int64).T
        wall = {WALL: Cells(keys, np.array([each.wall_s for each in rows_of])).merged(1, 1)}
        off_s = sum(each.wall_s for each in walls if each.state != "running")
        metrics = wall | metrics if off_s > _NOTABLY_OFF * total_s else metrics | wall
    metrics |= {e: _cells(connection, "cells_of_event", **where, event=e) for e in events}
    metrics[WAITS] = _cells(connection, "cells_of_waits", **where)
    metrics = {name: cells for name, cells in metrics.items() if len(cells.values)}
    heat = _heat(tree, bins, metrics[CPU]) if bins.step_s and CPU in metrics else {}
    while (
        sum(len(c.values) for c in metrics.values()) > MOST_CELLS and bins.rows * bins.columns > 1
    ):
        rows, columns_in_one = (2, 1) if bins.rows > bins.columns else (1, 2)
        metrics = {name: cells.merged(rows, columns_in_one) for name, cells in metrics.items()}
        bins = replace(
            bins,
            ranks_per_row=bins.ranks_per_row * rows,
            steps_per_column=bins.steps_per_column * columns_in_one,
        )
    return Cube(tree, bins, metrics, finest, heat)
