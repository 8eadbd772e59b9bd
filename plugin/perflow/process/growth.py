"""Finds when each process began to grow to its largest size."""

import numpy as np

from perflow.model.sums import Integers
from perflow.process.context import NodeContext


def growth_of(times: Integers, sizes: Integers) -> tuple[int, int]:
    """When a process began to grow to its largest, and by how much."""
    top = int(sizes.argmax())
    line = np.interp(times[: top + 1], times[[0, top]], sizes[[0, top]])
    knee = int((line - sizes[: top + 1]).argmax())
    # The knee is the reading furthest below the straight line from the first size to the largest.
    # It may be only a pause in the growth, so go back to the last reading that ends a level
    # stretch. That stretch must last a quarter as long as the growth after it.
    rate = (sizes[top] - sizes[knee]) / max(1, times[top] - times[knee])
    ends = np.arange(knee + 1)
    starts = times.searchsorted(times[ends] - (times[top] - times[ends]) // 4)
    starts = np.minimum(starts, ends - 2).clip(0)
    is_level = sizes[ends] - sizes[starts] <= rate / 4 * (times[ends] - times[starts])
    knee = int(ends[is_level][-1])
    return int(times[knee]), int(sizes[top] - sizes[knee])


def add_growth(node: NodeContext) -> None:
    """Sets columns of the node's processes."""
    readings = node.file.table("footprint").sort_by(
        [("process", "ascending"), ("time_us", "ascending")]
    )
    numbers, times, sizes, mapped = (
        readings[name].to_numpy()
        for name in ("process", "time_us", "most_resident_bytes", "virtual_bytes")
    )
    for own in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1):
        if len(own):
            began_us, grown = growth_of(times[own], sizes[own])
            facts = {"grown_from_s": max(0, began_us - node.start_us) / 1e6, "grown_bytes": grown}
            node.processes[numbers[own[0]]].update(facts, max_virtual_bytes=int(mapped[own].max()))
