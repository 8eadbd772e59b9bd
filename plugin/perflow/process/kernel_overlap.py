"""Shares each moment with the threads that were in the kernel then, and so have no sample of it.

The kernel's accounts say for how long a thread was there, and the gaps between its samples say
roughly when. A gap may also be a sleep. So samples give up only as much of their shares as the
kernel's time needs to fit into the time in which the rank can have run at all.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from perflow.model.sums import Integers
from perflow.process.thread_overlap import LONGEST_GAP_US, Floats, shares

# Nothing is worked out for an overlap of under this part of the busiest thread's CPU time.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Lives:
    """Each of a rank's threads, in microseconds. All is 0 for one of which nothing is known."""

    started: Integers
    ended: Integers
    in_kernel: Floats


def fill_gaps(gaps: Integers, total: float) -> Integers:
    """Divides `total` equally among the gaps, with no more in any than its length."""
    rising = np.sort(gaps)
    levels = (total - (np.cumsum(rising) - rising)) / np.arange(len(gaps), 0, -1)
    return gaps.clip(max=int(levels.max().round()))


def _gaps_and_kernel(
    threads: Integers, ends: Integers, weights: Integers, lives: Lives
) -> tuple[Integers, Integers]:
    """Before each sample: the time since its thread's last, and the kernel's part of that."""
    gaps, kernel = np.zeros_like(ends), np.zeros_like(ends)
    order = np.lexsort((ends, threads))
    for own in np.split(order, np.flatnonzero(np.diff(threads[order])) + 1):
        thread = threads[own[0]]
        if started := lives.started[thread]:
            gaps[own] = (np.diff(ends[own], prepend=started) - weights[own]).clip(0)
            kernel[own] = fill_gaps(gaps[own], lives.in_kernel[thread])
    return gaps, kernel


def _most_running(ends: Integers, weights: Integers, gaps: Integers, kernel: Integers) -> float:
    """A thread may have run throughout a short gap. In a long one it ran for the kernel's part."""
    is_long = gaps > LONGEST_GAP_US
    covered = shares(ends, weights + gaps * ~is_long).sum() + kernel[is_long].sum()
    return float(min(covered, ends.max() - (ends - weights - gaps).min()))


def _mean_shares(threads: Integers, shared: Floats, spent: Integers, count: int) -> Floats:
    """By thread, how much of a moment it gets. One that spent nothing would get all of it."""
    got, whole = (np.bincount(threads, each, count).astype(float) for each in (shared, spent))
    means: Floats = np.divide(got, whole, out=np.ones(count), where=whole > 0)
    return means


@dataclass(frozen=True)
class KernelOverlap:
    """A rank's samples, and then an empty one at each thread's end, for its last gap."""

    _ends: Integers
    _weights: Integers
    _kernel: Integers
    _needed: float  # how far shares move, from those among samples to those with the kernel
    kernel_shares: Floats  # by thread: how much of a moment in the kernel it gets

    @classmethod
    def find(
        cls, threads: Integers, ends: Integers, weights: Integers, shared: Floats, lives: Lives
    ) -> Self | None:
        """`shared` has the shares among samples alone. None if the kernel's time fits as it is."""
        count = len(lives.started)
        on_cpu = np.bincount(threads, weights, count) + lives.in_kernel
        if min(lives.in_kernel.sum(), on_cpu.sum() - on_cpu.max()) < _NEGLIGIBLE * on_cpu.max():
            return None
        assumed = _mean_shares(threads, shared, weights, count)
        claimed = shared.sum() + assumed @ lives.in_kernel

        threads = np.concatenate([threads, np.arange(count)])
        ends = np.concatenate([ends, np.where(lives.ended, lives.ended, ends.min())])
        weights = np.concatenate([weights, np.zeros(count, np.int64)])
        gaps, kernel = _gaps_and_kernel(threads, ends, weights, lives)
        excess = claimed - _most_running(ends, weights, gaps, kernel)
        if excess <= 0:
            return None
        spans = shares(ends, weights + kernel)
        needed = excess / max(excess, claimed - spans.sum())
        placed = _mean_shares(threads, spans * kernel / (weights + kernel).clip(1), kernel, count)
        return cls(ends, weights, kernel, needed, assumed + needed * (placed - assumed))

    def reduce(self, shared: Floats, chosen: NDArray[np.bool_]) -> Floats:
        """`shared` has the chosen samples' shares among themselves, and 0 for the others."""
        is_chosen = np.concatenate([chosen, np.ones(len(self.kernel_shares), bool)])
        weights = self._weights * is_chosen
        lengths = weights + self._kernel * is_chosen
        placed = shares(self._ends, lengths) * weights / lengths.clip(1)
        reduced: Floats = shared + self._needed * (placed[: len(shared)] - shared)
        return reduced
