"""Joins a node's GPUs with its samples, to say what the host ran while they were idle.

A GPU's idle share is known for each interval, and not the moments. It is divided among what the
GPU's ranks did in that interval other than wait for it. docs/gpus.md has the reasoning.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from perflow.model.categories import CATEGORIES
from perflow.model.sums import Integers, Sums, column_of
from perflow.process.context import NodeContext
from perflow.process.thread_overlap import Floats
from perflow.store.schema import Row
from perflow.tables.samples import CONTENDED
from perflow.tables.sources.gpus import BETWEEN, END, PHASES, START

_GPU, _SPIN = CATEGORIES.index("gpu"), CATEGORIES.index("spin")
_LEAST_S = 1e-6


@dataclass(frozen=True)
class GpuTimeline:
    intervals: list[Row]
    used_s: tuple[float, float]  # from when to when
    processes: list[int]  # of the node file, that used it. Both lists are empty if not known.
    ranks: list[int]

    def idle_in(self, edges: Floats) -> Floats:
        """Its idle seconds between the edges, in a row for each of PHASES."""
        times, totals = [0.0], [0.0]
        for row in (each for each in self.intervals if each["busy_fraction"] is not None):
            start_s = max(times[-1], row["time_s"])
            # One that is idle when it is first read has been so from the start.
            before_s = start_s if len(times) == 1 and not row["busy_fraction"] else totals[-1]
            times += [start_s, start_s + row["interval_s"]]
            totals += [before_s, before_s + (1 - row["busy_fraction"]) * row["interval_s"]]
        phases = np.searchsorted(self.used_s, (edges[:-1] + edges[1:]) / 2)
        in_phase = phases == np.arange(len(PHASES))[:, None]
        return np.asarray(in_phase * np.diff(np.interp(edges, times, totals)), np.float64)


def _samples(node: NodeContext, edges: Floats) -> tuple[Integers, Floats]:
    """Their process, path and interval in a row each; and their seconds."""
    sums = Sums(3, 1)
    for batch in node.file.batches("sample"):
        leaves, index = np.unique(node.leaves_of(batch), return_inverse=True)
        times_s = (column_of(batch, "time_us") - node.start_us) / 1e6
        intervals = np.searchsorted(edges, times_s.clip(0), "right") - 1
        keys = [column_of(batch, "process"), node.path_ids_of(leaves)[index], intervals]
        sums.add(keys, column_of(batch, "weight_us")[None])
    found, weights_us = sums.result()
    is_inside = found[2] < len(edges) - 1
    return found[:, is_inside], weights_us[0, is_inside] / 1e6


def _fit(intervals: Integers, seconds: Floats, room_s: Floats) -> tuple[Floats, Floats]:
    """Threads that run together share their interval's room. Also returns the room that is left."""
    total_s = np.bincount(intervals, seconds, len(room_s))
    scale = np.minimum(1, room_s / np.maximum(total_s, _LEAST_S))
    return seconds * scale[intervals], np.maximum(0, room_s - total_s)


def _walls_in(walls: list[Row], phase: str, used_s: tuple[float, float]) -> list[Row]:
    """A sleep has no times but its last. One with none at all may be of any phase."""
    first_s, last_s = used_s
    after_s = {START: -math.inf, BETWEEN: first_s, END: last_s}[phase]
    before_s = first_s + max(0.5, first_s / 10) if phase == START else math.inf
    own = [w for w in walls if not w["until_s"] or after_s < w["until_s"] <= before_s]
    # A place where it slept at the start may have been used again later.
    return own if any(wall["until_s"] for wall in own) or phase != START else walls


def _to_walls(walls: list[Row], idle_s: float) -> Iterator[Row]:
    total_s = sum(wall["wall_s"] for wall in walls)
    for wall in walls if total_s else ():
        place = {key: wall[key] for key in ("path_id", "state", "wait")}
        yield place | {"idle_s": idle_s * wall["wall_s"] / total_s}
    if not total_s:
        yield {"idle_s": idle_s}


@dataclass(frozen=True)
class _Rank:
    """The seconds of a rank that may explain an idle GPU."""

    paths: Integers
    intervals: Integers
    running_s: Floats  # for each of those
    off_cpu_s: Floats  # for each interval: asleep or in the kernel
    walls: list[Row]

    def explain(self, idle_s: Floats, walls: list[Row]) -> Iterator[Row]:
        known_s = np.bincount(self.intervals, self.running_s, len(idle_s)) + self.off_cpu_s
        scale = np.where(known_s > _LEAST_S, idle_s / np.maximum(known_s, _LEAST_S), 0)
        paths, index = np.unique(self.paths, return_inverse=True)
        sums = np.bincount(index, self.running_s * scale[self.intervals], len(paths))
        for path, seconds in zip(paths.tolist(), sums.tolist(), strict=True):
            yield {"path_id": path, "state": "running", "idle_s": seconds}
        yield from _to_walls(walls, float(self.off_cpu_s @ scale))
        yield {"idle_s": float(idle_s[scale == 0].sum())}


def _rank(
    node: NodeContext,
    keys: Integers,
    seconds: Floats,
    edges: Floats,
    drivers: list[int],
    walls: list[Row],
) -> _Rank:
    """The processes that drive a GPU come first. Their workers count only while they do not run."""
    processes, paths, intervals = keys
    categories = node.paths.kinds_of(paths)[0]
    is_driver = np.isin(processes, drivers or processes[categories == _GPU])
    is_driver |= not is_driver.any()
    running_s, room_s = np.zeros(len(seconds)), np.diff(edges)
    waiting_s = sum(wall["wall_s"] for wall in walls if wall["is_for_gpu"])
    for place, chosen in enumerate((is_driver, ~is_driver)):
        chosen = chosen & (categories != _SPIN)
        running_s[chosen], room_s = _fit(intervals[chosen], seconds[chosen], room_s)
        if place == 0 and waiting_s:  # a part of what is left was asleep in waits for the GPU
            room_s = room_s * max(0, 1 - waiting_s / max(waiting_s, room_s.sum()))
    running_s[categories == _GPU] = 0
    return _Rank(paths, intervals, running_s, room_s, [w for w in walls if not w["is_for_gpu"]])


def _walls_by_rank(node: NodeContext) -> dict[int, list[Row]]:
    walls = defaultdict(list)
    for row in node.file.rows("wall"):
        if row["state"] != CONTENDED and (rank := int(node.rank_of[row["process"]])) >= 0:
            path = node.path_of_wall(row)
            row["is_for_gpu"] = path is not None and node.paths.category_of(path) == "gpu"
            row["until_s"] = row["until_us"] and (row["until_us"] - node.start_us) / 1e6
            walls[rank].append(row | {"path_id": path})
    return walls


def idle_rows(node: NodeContext, gpus: list[GpuTimeline]) -> Iterator[Row]:
    """The rows of path_gpu_idle. A GPU's idle time is shared equally among its ranks."""
    ends_s = [row["time_s"] + row["interval_s"] for row in gpus[0].intervals]
    edges = np.unique([0.0, gpus[0].intervals[0]["time_s"], *ends_s])
    keys, seconds = _samples(node, edges)
    walls, everyone = _walls_by_rank(node), sorted(set(node.rank_of.tolist()) - {-1})
    idle = [gpu.idle_in(edges) / len(gpu.ranks or everyone or [0]) for gpu in gpus]
    for number in everyone:
        own = [n for n, gpu in enumerate(gpus) if number in (gpu.ranks or everyone)]
        if not own:
            continue
        is_own = node.rank_of[keys[0]] == number
        drivers = [process for n in own for process in gpus[n].processes]
        rank = _rank(node, keys[:, is_own], seconds[is_own], edges, drivers, walls[number])
        for phase, idle_s in zip(PHASES, np.sum([idle[n] for n in own], axis=0), strict=True):
            rows = rank.explain(idle_s, _walls_in(rank.walls, phase, gpus[own[0]].used_s))
            yield from (
                r | {"rank": number, "phase": phase} for r in rows if r["idle_s"] > _LEAST_S
            )
