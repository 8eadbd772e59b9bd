"""The stretches in which every rank has a record, and how much of the run each stands for."""

from dataclasses import dataclass

import numpy as np

from perflow.model.sums import Integers
from perflow.process.thread_overlap import Floats
from perflow.process.waits.states import Waits

_FOREVER = 1 << 62


@dataclass(frozen=True)
class Coverage:
    """Disjoint stretches, in order. A window before a gap also stands for that gap."""

    starts: Integers
    ends: Integers
    weights: Floats
    missing_ns: int

    @classmethod
    def around(cls, gaps: Integers, first_ns: int) -> "Coverage":
        """Each row of `gaps` has a period's start, and the start and the end of its gap."""
        merged: list[list[int]] = []
        for period, start, end in gaps[np.argsort(gaps[:, 1])].tolist():
            if merged and start <= merged[-1][2]:
                merged[-1][2] = max(merged[-1][2], end)
            elif start < end:
                merged.append([period, start, end])
        stretches: list[tuple[int, int, float]] = []
        known = first_ns
        for period, start, end in merged:
            window = max(known, period) if period < start else known
            stretches.append((known, window, 1.0))
            stretches.append((window, start, (end - window) / max(1, start - window)))
            known = end
        stretches = [each for each in (*stretches, (known, _FOREVER, 1.0)) if each[0] < each[1]]
        starts, ends, weights = map(np.array, zip(*stretches, strict=True))
        return cls(starts, ends, weights, sum(end - start for _, start, end in merged))

    def clip(self, waits: Waits) -> tuple[Waits, Floats]:
        """The parts of the waits that are in the stretches, and the weight of each."""
        first = np.searchsorted(self.ends, waits.start, "right")
        counts = (np.searchsorted(self.starts, waits.end) - first).clip(0)
        wait = np.repeat(np.arange(len(counts)), counts)
        stretch = first[wait] + np.arange(len(wait)) - (np.cumsum(counts) - counts)[wait]
        parts = Waits(
            waits.rank[wait],
            waits.call[wait],
            waits.kind[wait],
            waits.peer[wait],
            np.maximum(waits.start[wait], self.starts[stretch]),
            np.minimum(waits.end[wait], self.ends[stretch]),
        )
        return parts, self.weights[stretch]
