"""Shares each moment among the threads that ran in it, as their samples place them."""

import numpy as np
from numpy.typing import NDArray

from perflow.model.sums import Integers

Floats = NDArray[np.float64]

# A rank has as many cores as it keeps busy for this part of its running time.
_SUSTAINED = 0.05
# A thread that has no samples for this long was not merely preempted, or briefly in the kernel.
LONGEST_GAP_US = 100_000


def sample_ends(threads: Integers, times: Integers, weights: Integers) -> Integers:
    """A sample stands for the time just before it, or earlier where its thread's would overlap."""
    order = np.lexsort((times, threads))
    ends = np.empty_like(times)
    for members in np.split(order, np.flatnonzero(np.diff(threads[order])) + 1):
        spent = np.cumsum(weights[members])
        ends[members] = spent + np.minimum.accumulate((times[members] - spent)[::-1])[::-1]
    return ends


def _sweep(ends: Integers, weights: Integers) -> tuple[Integers, Integers, Integers]:
    """The order of all starts and ends, and the length and threads of each stretch between."""
    edges = np.concatenate([ends - weights, ends])
    order = np.argsort(edges, kind="stable")
    running = np.cumsum(np.where(order < len(ends), 1, -1))[:-1]
    return order, np.diff(edges[order]), running


def shares(ends: Integers, weights: Integers) -> Floats:
    """Each sample's part of the wall time. They add up to the time in which any thread ran."""
    order, lengths, running = _sweep(ends, weights)
    reached = np.zeros(len(order))
    reached[order[1:]] = np.cumsum(lengths / np.maximum(running, 1))
    return reached[len(ends) :] - reached[: len(ends)]


def sustained_threads(ends: Integers, weights: Integers) -> int:
    if not len(ends):
        return 0
    _, lengths, running = _sweep(ends, weights)
    at_least = np.cumsum(np.bincount(running, lengths)[:0:-1])[::-1]
    return int((at_least >= _SUSTAINED * at_least[0]).sum())


def idle_shares(pauses: Integers, running: Integers) -> Floats:
    """Each pause's part of the time in which no thread ran. Both are two rows: starts, and ends."""
    edges = np.concatenate([*pauses, *running])
    order = np.argsort(edges, kind="stable")
    counts = [pauses.shape[1], pauses.shape[1], running.shape[1], running.shape[1]]
    paused, busy = (
        np.cumsum(np.repeat(steps, counts)[order])[:-1] for steps in ([1, -1, 0, 0], [0, 0, 1, -1])
    )
    reached = np.zeros(len(order))
    reached[order[1:]] = np.cumsum(np.diff(edges[order]) * (busy == 0) / np.maximum(paused, 1))
    return reached[counts[0] : 2 * counts[0]] - reached[: counts[0]]
