"""Follows each wait to the rank that caused it: one that was waiting itself only passed it on."""

from dataclasses import dataclass

import numpy as np

from perflow.model.sums import Integers
from perflow.process.waits.states import Waits

# Briefer waits are not followed further.
_SHORTEST_NS = 20_000
_LONGEST_CHAIN = 4096
_MOST_PIECES = 10_000_000


@dataclass(frozen=True)
class Charges:
    """Stretches of waits. One with the `sign` -1 takes back part of an earlier one."""

    wait: Integers
    culprit: Integers
    start: Integers
    end: Integers
    sign: Integers


def charge(waits: Waits) -> Charges:
    count = len(waits.rank)
    pieces = [(np.arange(count), waits.peer, waits.start, waits.end, np.ones(count, np.int64))]
    relays = np.flatnonzero(waits.end - waits.start >= _SHORTEST_NS)
    if not len(relays):
        return Charges(*pieces[0])

    # All ranks' waits on one line, rank after rank, and made disjoint where threads' overlap.
    origin = int(waits.start.min())
    ranks = np.unique(np.r_[waits.rank, waits.peer])
    span = min(int(waits.end.max()) - origin + 1, (1 << 62) // len(ranks))

    def shift(rank: Integers) -> Integers:
        return np.searchsorted(ranks, rank) * span - origin

    relays = relays[waits.end[relays] - origin < span]
    relays = relays[np.lexsort((waits.start[relays], waits.rank[relays]))]
    ends = np.maximum.accumulate(waits.end[relays] + shift(waits.rank[relays]))
    starts = np.maximum(waits.start[relays] + shift(waits.rank[relays]), np.r_[0, ends[:-1]])

    wait, culprit, start, end = relays, waits.peer[relays], waits.start[relays], waits.end[relays]
    room = _MOST_PIECES
    for _ in range(_LONGEST_CHAIN):
        moved = shift(culprit)
        first = np.searchsorted(ends, start + moved, "right")
        overlaps = (np.searchsorted(starts, end + moved) - first).clip(0)
        if overlaps.sum() > room:  # follow those that give the most time for their pieces
            order = np.argsort((start - end) / np.maximum(overlaps, 1))
            overlaps[order[np.cumsum(overlaps[order]) > room]] = 0
        source = np.repeat(np.arange(len(wait)), overlaps)
        relay = first[source] + np.arange(len(source)) - (np.cumsum(overlaps) - overlaps)[source]
        start = np.maximum(start[source], starts[relay] - moved[source])
        end = np.minimum(end[source], ends[relay] - moved[source])
        wait, earlier, culprit = wait[source], culprit[source], waits.peer[relays[relay]]
        kept = (end - start >= _SHORTEST_NS) & (culprit != waits.rank[wait])
        wait, earlier, culprit, start, end = (c[kept] for c in (wait, earlier, culprit, start, end))
        if not len(wait):
            break
        room -= len(wait)
        signs = np.ones(len(wait), np.int64)
        pieces += [(wait, earlier, start, end, -signs), (wait, culprit, start, end, signs)]
    return Charges(*map(np.concatenate, zip(*pieces, strict=True)))
