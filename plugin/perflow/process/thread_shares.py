"""Shares a rank's wall time among its samples and pauses, and charges others' waits to them.

All of that needs a whole rank's samples at once.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from perflow.model.call_paths import CallPaths
from perflow.model.categories import CATEGORIES
from perflow.model.sums import Integers
from perflow.process.context import RunWriter
from perflow.process.kernel_overlap import KernelOverlap, Lives
from perflow.process.thread_overlap import (
    LONGEST_GAP_US,
    Floats,
    idle_shares,
    sample_ends,
    shares,
    sustained_threads,
)
from perflow.process.waits.blame import Blame
from perflow.store.schema import Row

_MPI, _SPIN = CATEGORIES.index("mpi"), CATEGORIES.index("spin")
_THREAD_BITS = 24
# If its other threads have under this part of a rank's samples, the rank is taken to have one.
_NEGLIGIBLE = 0.0005
# A thread with under this part of the busiest one's samples is a helper, unless it calls MPI.
_HELPER = 0.05
# What may explain a rank's lateness. Each gets the waiting that those before it leave.
_SAMPLES, _OWN_PAUSES, _GAPS, _OTHER_PAUSES = range(4)


@dataclass(frozen=True)
class ThreadSeconds:
    """By category: as sampled, as its part of the rank's wall time, and sampled in sched_yield."""

    sampled: dict[str, float]
    shared: dict[str, float]
    yielding: dict[str, float]


@dataclass(frozen=True, slots=True)
class Wall:
    """A thread's sampled time in one place, in the kernel or blocked."""

    thread: tuple[int, int]  # its process id and number
    state: str
    wait: str | None
    path_id: int | None
    category: str
    wall_s: float
    is_fault: bool | None = None
    until_s: float | None = None  # when it was last seen blocked there


@dataclass
class RankShares:
    threads: dict[tuple[int, int], ThreadSeconds] = field(default_factory=dict)
    # How much of a moment in the kernel a thread gets, where its samples' shares do not say.
    kernel_shares: dict[tuple[int, int], float] = field(default_factory=dict)
    sustained_threads: int = 0
    # Wall seconds, by path id and the call that paused.
    pauses: dict[tuple[int, str | None], float] = field(default_factory=lambda: defaultdict(float))
    walls: list[Wall] = field(default_factory=list)
    # Its running time in MPI by call, for a rank whose calls were not timed.
    mpi_calls: dict[str, float] | None = None


@dataclass(frozen=True)
class Pauses:
    """Some of one thread's long calls, in which it slept or waited for a file."""

    thread: tuple[int, int]  # its process id and number
    calls_mpi: bool
    spans_ns: Integers  # a row of starts, and one of ends
    paths: Integers
    calls: list[str | None]


def _by_path(paths: Integers, seconds: Floats) -> tuple[Integers, Floats]:
    ids, index = np.unique(paths, return_inverse=True)
    sums = np.bincount(index, seconds, len(ids)).astype(np.float64)
    return ids[sums > 0], sums[sums > 0]


def _gaps(threads: Integers, times: Integers, weights: Integers) -> Integers:
    """Before each sample: the microseconds since its thread's last that it does not stand for."""
    order = np.lexsort((times, threads))
    gaps = np.zeros_like(times)
    gaps[order[1:]] = np.diff(times[order]) * (np.diff(threads[order]) == 0)
    return np.where(gaps <= LONGEST_GAP_US, gaps - weights, 0).clip(0)


def _lives(rows: list[Row], keys: Integers, sampled_us: Floats) -> tuple[list[int], Lives]:
    """The threads in `keys`, which have samples, and then the rank's others; and their lives."""
    known = {
        row["process_id"] << _THREAD_BITS | row["thread"]: row
        for row in rows
        if row["started_ns"] and row["ended_ns"] and row["system_s"] is not None
    }
    sampled = dict(zip(keys.tolist(), sampled_us.tolist(), strict=True))
    ordered = list(sampled | known)
    times = np.zeros((3, len(ordered)))
    for place, key in enumerate(ordered):
        if row := known.get(key):
            unsampled_us = (row["user_s"] + row["system_s"]) * 1e6 - sampled.get(key, 0)
            in_kernel_us = max(0, min(row["system_s"] * 1e6, unsampled_us))
            times[:, place] = row["started_ns"] // 1000, row["ended_ns"] // 1000, in_kernel_us
    return ordered, Lives(times[0].astype(np.int64), times[1].astype(np.int64), times[2])


def _thread_seconds(
    keys: Integers, threads: Integers, categories: Integers, seconds: tuple[Floats, ...]
) -> dict[tuple[int, int], ThreadSeconds]:
    """`seconds` has each sample's, for each field of ThreadSeconds."""
    cells = threads * len(CATEGORIES) + categories
    tables = [
        np.bincount(cells, each, len(keys) * len(CATEGORIES)).reshape(len(keys), -1).tolist()
        for each in seconds
    ]
    return {
        divmod(key, 1 << _THREAD_BITS): ThreadSeconds(
            *(dict(zip(CATEGORIES, row, strict=True)) for row in rows)
        )
        for key, *rows in zip(keys.tolist(), *tables, strict=True)
    }


def most_together(threads: list[Row]) -> int | None:
    """How many of the threads can run at once: the number of CPUs that they are bound to, if known.

    Samples alone can say more, since those of threads that take turns on a CPU overlap a little.
    """
    masks = [row["cpus"] for row in threads if row["user_s"]]
    return len(set().union(*masks)) if masks and all(masks) else None


class ThreadShares:
    """A node file has each rank's samples together, so only one rank's are held."""

    def __init__(self, paths: CallPaths, blame: Blame, threads: list[Row]) -> None:
        self._paths, self._blame = paths, blame
        self._threads: dict[int, list[Row]] = defaultdict(list)
        for row in threads:
            self._threads[row["rank"]].append(row)
        self.ranks: dict[int, RankShares] = defaultdict(RankShares)
        self._rank = -1
        self._held: list[Integers] = []
        self._pauses: dict[int, list[Pauses]] = defaultdict(list)
        self._walls: list[tuple[Integers, Integers, Floats, Floats]] = []
        self._offers: dict[int, list[tuple[int, Integers, Floats]]] = defaultdict(list)

    def add_samples(self, host: str, ranks: Integers, columns: list[Integers]) -> None:
        """`columns` are process id, thread, time in µs, weight in µs, and path id."""
        cuts = np.flatnonzero(np.diff(ranks)) + 1
        for start, piece in zip([0, *cuts], np.split(np.stack(columns), cuts, axis=1), strict=True):
            if ranks[start] != self._rank:
                self._finish_rank(host)
                self._rank = int(ranks[start])
            if self._rank >= 0:
                self._held.append(piece[:, piece[3] > 0])

    def finish_node(self, host: str, out: RunWriter) -> None:
        """Writes the running ranks' rows of path_walls."""
        self._finish_rank(host)
        for rank in list(self._pauses):  # those without a sample
            self._share_pauses(rank, {})
        if self._walls:
            columns = map(np.concatenate, zip(*self._walls, strict=True))
            arrays = dict(zip(("rank", "path_id", "wall_s", "work_s"), columns, strict=True))
            out.add_arrays("path_walls", len(arrays["rank"]), arrays | {"state": "running"})
        self._walls = []

    def _finish_rank(self, host: str) -> None:
        held, self._held = self._held, []
        if not any(piece.size for piece in held):
            return
        processes, threads, times, weights, paths = np.hstack(held)
        keys, threads = np.unique(processes << _THREAD_BITS | threads, return_inverse=True)
        categories, yielding = self._paths.kinds_of(paths)
        rank = self.ranks[self._rank]
        ends = sample_ends(threads, times, weights)
        by_thread = np.bincount(threads, weights).astype(float)
        if by_thread.max() >= (1 - _NEGLIGIBLE) * weights.sum():
            wall_s, sustained = weights / 1e6, 1
        else:
            wall_s = shares(ends, weights) / 1e6
            sustained = sustained_threads(ends[categories != _SPIN], weights[categories != _SPIN])
        most = most_together(self._threads[self._rank])
        rank.sustained_threads = max(rank.sustained_threads, min(sustained, most or sustained))
        # Threads that only spin are not what a rank is busy with.
        working, own, work_s = categories != _SPIN, categories != _MPI, wall_s
        if sustained > 1 or not working.all():
            work_s = np.zeros(len(weights))
            work_s[working] = shares(ends[working], weights[working]) / 1e6
        ordered, lives = _lives(self._threads[self._rank], keys, by_thread)
        if overlap := KernelOverlap.find(threads, ends, weights, wall_s * 1e6, lives):
            wall_s = overlap.reduce(wall_s * 1e6, np.ones_like(working)) / 1e6
            work_s = wall_s if working.all() else overlap.reduce(work_s * 1e6, working) / 1e6
            for key, share in zip(ordered, overlap.kernel_shares.tolist(), strict=True):
                rank.kernel_shares[divmod(key, 1 << _THREAD_BITS)] = share

        seconds = weights / 1e6, wall_s, weights * yielding / 1e6
        rank.threads |= _thread_seconds(keys, threads, categories, seconds)
        self._add_walls(paths, wall_s, work_s * own)
        if self._rank in self._pauses:
            spans_ns = np.stack([ends - weights, ends]) * 1000
            busy = np.flatnonzero(by_thread >= _HELPER * by_thread.max()).tolist()
            running = {
                divmod(int(keys[n]), 1 << _THREAD_BITS): spans_ns[:, threads == n] for n in busy
            }
            self._share_pauses(self._rank, running)
        if self._rank in self._blame.curves:
            # How many were waiting in the microsecond of each sample.
            waited = self._blame.during(self._rank, host, times * 1000, times * 1000 + 1000)
            self._offer(self._rank, _SAMPLES, paths, waited * 1e6 * work_s)
            ends, gaps = (times - weights) * 1000, _gaps(threads, times, weights) * 1000
            waited = self._blame.during(self._rank, host, ends - gaps, ends)
            self._offer(self._rank, _GAPS, paths, waited * (working & own))

    def _add_walls(self, paths: Integers, wall_s: Floats, work_s: Floats) -> None:
        """Sums the current rank's samples by path, and by MPI call if those were not timed."""
        ids, index = np.unique(paths, return_inverse=True)
        # In whole microseconds, as the samples are, they compress far better.
        walls, works = (
            np.bincount(index, each).astype(float).round(6) for each in (wall_s, work_s)
        )
        self._walls.append((np.full(len(ids), self._rank), ids, walls, works))
        if (calls := self.ranks[self._rank].mpi_calls) is not None:
            in_mpi = self._paths.kinds_of(ids)[0] == _MPI
            for path, seconds in zip(ids[in_mpi].tolist(), walls[in_mpi].tolist(), strict=True):
                calls[self._paths.mpi_call_of(path)] += seconds

    def _offer(self, rank: int, tier: int, paths: Integers, seconds: Floats) -> None:
        if seconds.sum() > 0:
            self._offers[rank].append((tier, *_by_path(paths, seconds)))

    def add_pauses(self, host: str, rank: int, pauses: Pauses) -> None:
        """Before the rank's samples."""
        self._pauses[rank].append(pauses)
        waited = self._blame.during(rank, host, *pauses.spans_ns)
        self._offer(rank, _OWN_PAUSES if pauses.calls_mpi else _OTHER_PAUSES, pauses.paths, waited)

    def _share_pauses(self, rank: int, running: dict[tuple[int, int], Integers]) -> None:
        """`running` has the spans of the samples of each thread that is no helper."""
        pauses = [p for p in self._pauses.pop(rank) if p.calls_mpi or p.thread in running]
        if not pauses:
            return
        # A sample is placed only roughly, and a lone thread's cannot overlap its own pauses.
        is_alone = len({each.thread for each in pauses} | running.keys()) == 1
        others = np.hstack([np.zeros((2, 0), np.int64), *(() if is_alone else running.values())])
        shared_s = idle_shares(np.hstack([each.spans_ns for each in pauses]), others) / 1e9
        keys = (key for each in pauses for key in zip(each.paths.tolist(), each.calls, strict=True))
        for key, seconds in zip(keys, shared_s.tolist(), strict=True):
            if seconds > 0:
                self.ranks[rank].pauses[key] += seconds

    def charge(self) -> list[Row]:
        """At the end: the rows of path_waits. One without a path holds what nothing explains."""
        rows: list[Row] = []
        for culprit in self._blame.curves:
            left_s = self._blame.total_s(culprit)
            charged: list[tuple[Integers, Floats]] = []
            for _, ids, seconds in sorted(self._offers[culprit], key=lambda offer: offer[0]):
                if left_s > 1e-9:
                    charged.append((ids, seconds * min(1, left_s / seconds.sum())))
                    left_s -= charged[-1][1].sum()
            if charged:
                paths, spent = map(np.concatenate, zip(*charged, strict=True))
                rows += [
                    {"culprit": culprit, "path_id": int(path), "wall_s": float(wall_s)}
                    for path, wall_s in zip(*_by_path(paths, spent), strict=True)
                ]
            if left_s > 1e-9:
                rows.append({"culprit": culprit, "wall_s": left_s})
        return rows
