"""What needs all of a rank's samples: its threads' shares, and what it ran while others waited."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from perflow.process.categories import CATEGORIES
from perflow.process.paths import CallPaths
from perflow.process.sharing import Floats, sample_ends, shares, sustained_threads
from perflow.process.sums import Integers
from perflow.process.waits.blame import Blame
from perflow.store.schema import Row

_MPI, _SPIN = CATEGORIES.index("mpi"), CATEGORIES.index("spin")
_THREAD_BITS = 24
# Below this part of a rank's time, its other threads are not worth placing, nor a path keeping.
_NEGLIGIBLE = 0.0005
# A thread that has no samples for this long was not merely preempted, or briefly in the kernel.
_LONGEST_GAP_US = 100_000
# What may explain a rank's lateness. Each gets the waiting that those before it leave.
_SAMPLES, _OWN_PAUSES, _GAPS, _OTHER_PAUSES = range(4)


@dataclass(frozen=True)
class ThreadSeconds:
    """By category: as sampled, as its part of the rank's wall time, and sampled in sched_yield."""

    sampled: dict[str, float]
    shared: dict[str, float]
    yielding: dict[str, float]


@dataclass
class RankMoments:
    threads: dict[tuple[int, int], ThreadSeconds] = field(default_factory=dict)
    sustained_threads: int = 0
    # Its own work and pauses: path ids, and their wall seconds.
    work: list[tuple[Integers, Floats]] = field(default_factory=list)
    charged: list[tuple[Integers, Floats]] = field(default_factory=list)


def _by_path(paths: Integers, seconds: Floats, least: float) -> tuple[Integers, Floats]:
    ids, index = np.unique(paths, return_inverse=True)
    sums = np.bincount(index, seconds, len(ids)).astype(np.float64)
    kept = sums > least * sums.sum()
    return ids[kept], sums[kept]


def _gaps(threads: Integers, times: Integers, weights: Integers) -> Integers:
    """Before each sample: the microseconds since its thread's last that it does not stand for."""
    order = np.lexsort((times, threads))
    gaps = np.zeros_like(times)
    gaps[order[1:]] = np.diff(times[order]) * (np.diff(threads[order]) == 0)
    return np.where(gaps <= _LONGEST_GAP_US, gaps - weights, 0).clip(0)


class Moments:
    """A node file has each rank's samples together, so only one rank's are held."""

    def __init__(self, paths: CallPaths, blame: Blame) -> None:
        self._paths, self._blame = paths, blame
        self.ranks: dict[int, RankMoments] = defaultdict(RankMoments)
        self._rank = -1
        self._held: list[Integers] = []
        self._offers: dict[int, list[tuple[int, Integers, Floats]]] = defaultdict(list)

    def add_samples(self, host: str, ranks: Integers, columns: list[Integers]) -> None:
        """`columns` are process id, thread, time in µs, weight in µs, and path id."""
        cuts = np.flatnonzero(np.diff(ranks)) + 1
        for start, piece in zip([0, *cuts], np.split(np.stack(columns), cuts, axis=1), strict=True):
            if ranks[start] != self._rank:
                self.flush(host)
                self._rank = int(ranks[start])
            if self._rank >= 0:
                self._held.append(piece[:, piece[3] > 0])

    def flush(self, host: str) -> None:
        held, self._held = self._held, []
        if not any(piece.size for piece in held):
            return
        processes, threads, times, weights, paths = np.hstack(held)
        keys, threads = np.unique(processes << _THREAD_BITS | threads, return_inverse=True)
        categories, yielding = self._paths.kinds_of(paths)
        rank = self.ranks[self._rank]
        ends = sample_ends(threads, times, weights)
        if np.bincount(threads, weights).max() >= (1 - _NEGLIGIBLE) * weights.sum():
            shared, sustained = weights / 1e6, 1
        else:
            shared = shares(ends, weights) / 1e6
            sustained = sustained_threads(ends[categories != _SPIN], weights[categories != _SPIN])
        rank.sustained_threads = max(rank.sustained_threads, sustained)

        cells = threads * len(CATEGORIES) + categories
        tables = [
            np.bincount(cells, seconds, len(keys) * len(CATEGORIES)).reshape(len(keys), -1).tolist()
            for seconds in (weights / 1e6, shared, weights * yielding / 1e6)
        ]
        for key, *rows in zip(keys.tolist(), *tables, strict=True):
            named = (dict(zip(CATEGORIES, row, strict=True)) for row in rows)
            rank.threads[divmod(key, 1 << _THREAD_BITS)] = ThreadSeconds(*named)

        # Threads that only spin are not what a rank is busy with.
        working = categories != _SPIN
        if sustained > 1 or not working.all():
            shared = np.zeros(len(weights))
            shared[working] = shares(ends[working], weights[working]) / 1e6
        own = categories != _MPI
        rank.work.append(_by_path(paths[own], shared[own], _NEGLIGIBLE))
        if self._rank in self._blame.curves:
            # How many were waiting in the microsecond of each sample.
            waited = self._blame.during(self._rank, host, times * 1000, times * 1000 + 1000)
            self._offer(self._rank, _SAMPLES, paths, waited * 1e6 * shared)
            ends, gaps = (times - weights) * 1000, _gaps(threads, times, weights) * 1000
            waited = self._blame.during(self._rank, host, ends - gaps, ends)
            self._offer(self._rank, _GAPS, paths, waited * (working & own))

    def _offer(self, rank: int, tier: int, paths: Integers, seconds: Floats) -> None:
        if seconds.sum() > 0:
            self._offers[rank].append((tier, *_by_path(paths, seconds, 0)))

    def add_pauses(
        self, host: str, rank: int, spans_ns: Integers, paths: Integers, *, calls_mpi: bool
    ) -> None:
        """Of one thread. Those of MPI's own helper threads hold nobody up."""
        own = self._paths.kinds_of(paths)[0] != _MPI
        (began_ns, ended_ns), paths = spans_ns[:, own], paths[own]
        self.ranks[rank].work.append(_by_path(paths, (ended_ns - began_ns) / 1e9, _NEGLIGIBLE))
        waited = self._blame.during(rank, host, began_ns, ended_ns)
        self._offer(rank, _OWN_PAUSES if calls_mpi else _OTHER_PAUSES, paths, waited)

    def charge(self) -> list[Row]:
        """At the end: the rows of path_waits. One without a path holds what nothing explains."""
        rows: list[Row] = []
        for culprit in self._blame.curves:
            left_s, charged = self._blame.total_s(culprit), self.ranks[culprit].charged
            for _, ids, seconds in sorted(self._offers[culprit], key=lambda offer: offer[0]):
                if left_s > 1e-9:
                    charged.append((ids, seconds * min(1, left_s / seconds.sum())))
                    left_s -= charged[-1][1].sum()
            if charged:
                paths, spent = map(np.concatenate, zip(*charged, strict=True))
                rows += [
                    {"culprit": culprit, "path_id": int(path), "wall_s": float(wall_s)}
                    for path, wall_s in zip(*_by_path(paths, spent, 0), strict=True)
                ]
            if left_s > 1e-9:
                rows.append({"culprit": culprit, "wall_s": left_s})
        return rows
