"""Estimates each node's clock offset from the first rank's, from the program's own messages.

No message arrives before it is sent, which bounds the offset between two nodes. Within the bounds,
it is estimated from what happens at nearly one instant: the ends of a barrier, and a send with the
end of a receive that was waiting for it.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from perflow.model.sums import Integers
from perflow.process.thread_overlap import Floats
from perflow.process.waits.events import BARRIER, INIT, NEVER, Events

# Clocks drift, so an offset is found for each window, and joined up by straight lines.
_SHORTEST_WINDOW_NS = 10 * 10**9
_MOST_WINDOWS = 32
_LONG_WAIT_NS = 200_000
_SMALL_SIZE = 17  # the class of 64 KiB
# An estimate no larger than its noise leaves a clock alone, unless a bound says that it is wrong.
_NOISE_NS = 100_000
_NOISE_OF_FEW_NS = 5_000_000
_NOISE_OF_INIT_NS = 50_000_000

_AT_MOST, _AT_LEAST, _ABOUT, _ROUGHLY = range(4)


@dataclass(frozen=True)
class Clocks:
    """`offsets[host]` is subtracted from its instants, at `times` after `starts[host]`."""

    starts: Integers
    times: Floats
    offsets: Floats

    def corrected(self, host: int, instants: Integers) -> Integers:
        if not self.offsets[host].any():
            return instants
        offsets = np.interp(instants - self.starts[host], self.times, self.offsets[host])
        whole: Integers = np.rint(offsets).astype(np.int64)
        return instants - whole


def _observed(a: Integers, b: Integers, age: Integers, value: Integers, what: int) -> Integers:
    """Rows that say: at this age of the run, b's clock less a's is `what` this value."""
    flip = a > b
    flipped = {_AT_MOST: _AT_LEAST, _AT_LEAST: _AT_MOST}.get(what, what)
    columns = np.minimum(a, b), np.maximum(a, b), age, np.where(flip, -value, value)
    return np.stack([*columns, np.where(flip, flipped, what)])


def _from_messages(
    events: Events, starts: Integers, sends: Integers, takers: Integers
) -> list[Integers]:
    apart = (events.host[sends] != events.host[takers]) & (events.ended[takers] > NEVER)
    sends, takers = sends[apart], takers[apart]
    a, b = events.host[sends], events.host[takers]
    columns = a, b, events.posted[sends] - starts[a], events.ended[takers] - events.posted[sends]
    # A call that completes several requests may have been held by any of them.
    calls = events.began * 31 + events.thread
    _, index, counts = np.unique(calls, return_inverse=True, return_counts=True)
    released = (counts[index[takers]] == 1) & (events.size[takers] <= _SMALL_SIZE)
    released &= events.ended[takers] - events.began[takers] > _LONG_WAIT_NS
    a, b, age, value = (column[released] for column in columns)
    return [_observed(*columns, _AT_MOST), _observed(a, b, age, value, _ABOUT)]


def _from_collectives(
    events: Events, starts: Integers, places: Integers, groups: Integers, kind: int
) -> list[Integers]:
    kept = (events.kind[places] == kind) & (events.ended[places] > NEVER)
    order = np.lexsort((events.host[places[kept]], groups[kept]))
    places, groups = places[kept][order], groups[kept][order]
    if not len(places):
        return []
    hosts = events.host[places]
    firsts = np.flatnonzero(np.r_[True, (np.diff(groups) != 0) | (np.diff(hosts) != 0)])
    came = np.maximum.reduceat(events.posted[places], firsts)
    left = np.minimum.reduceat(events.ended[places], firsts)
    hosts, groups, small = hosts[firsts], groups[firsts], events.size[places[firsts]] <= _SMALL_SIZE
    # Each node is compared with the first that took part.
    leads = np.searchsorted(groups, groups)
    others = np.flatnonzero(leads != np.arange(len(groups)))

    def rows(chosen: Integers, ours: Integers, theirs: Integers, what: int) -> Integers:
        lead = leads[chosen]
        age = left[lead] - starts[hosts[lead]]
        return _observed(hosts[lead], hosts[chosen], age, ours[chosen] - theirs[lead], what)

    if kind == INIT:
        return [rows(others, left, left, _ROUGHLY)]
    return [
        rows(others, left, came, _AT_MOST),
        rows(others, came, left, _AT_LEAST),
        rows(others[small[others]], left, left, _ABOUT),
    ]


def _offset(values: Integers, whats: Integers) -> tuple[float, bool] | None:
    """That of one window and pair of nodes, and whether it is surely not 0. None if unknown."""
    least = values[whats == _AT_LEAST].max(initial=-(1 << 62))
    most = values[whats == _AT_MOST].min(initial=1 << 62)
    estimates = values[whats == _ABOUT]
    if len(estimates) >= 3:
        spread = np.median(np.abs(estimates - np.median(estimates)))
        noise = _NOISE_NS + 3 * float(spread)
    elif len(estimates):
        noise = _NOISE_OF_FEW_NS
    else:
        estimates, noise = values[whats == _ROUGHLY], _NOISE_OF_INIT_NS
    if least > most:  # the clocks drifted within the window
        return float(least + most) / 2, True
    may_agree = bool(least <= 0 <= most)
    if not len(estimates) and may_agree and most - least > noise:
        return None
    estimate = float(np.clip(np.median(estimates) if len(estimates) else 0, least, most))
    return estimate, not may_agree or abs(estimate) > noise


def _edge(observed: Integers, times: Floats, window_ns: float) -> Floats:
    ages, values, whats = observed[2:]
    windows = (ages // window_ns).clip(0, len(times) - 1)
    found = {}
    for window in np.unique(windows):
        inside = windows == window
        if (offset := _offset(values[inside], whats[inside])) is not None:
            found[float(ages[inside].mean())] = offset
    if not any(is_sure for _, is_sure in found.values()):
        return np.zeros(len(times))
    return np.interp(times, list(found), [offset for offset, _ in found.values()])


def align(
    events: Events, messages: tuple[Integers, Integers], collectives: tuple[Integers, Integers]
) -> Clocks:
    count = int(events.host.max()) + 1
    starts = np.full(count, 1 << 62)
    np.minimum.at(starts, events.host, events.posted)
    span_ns = int((events.posted - starts[events.host]).max()) + 1
    windows = int(np.clip(span_ns // _SHORTEST_WINDOW_NS, 1, _MOST_WINDOWS))
    times = (np.arange(windows) + 0.5) * span_ns / windows
    offsets = np.zeros((count, windows))
    if count == 1:
        return Clocks(starts, times, offsets)

    observed = np.hstack(
        [
            *_from_messages(events, starts, *messages),
            *_from_collectives(events, starts, *collectives, BARRIER),
            *_from_collectives(events, starts, *collectives, INIT),
        ]
    )
    observed = observed[:, np.argsort(observed[0] * count + observed[1], kind="stable")]
    pairs, firsts, sizes = np.unique(
        observed[0] * count + observed[1], return_index=True, return_counts=True
    )
    links = defaultdict(list)
    for pair, first, size in zip(pairs.tolist(), firsts.tolist(), sizes.tolist(), strict=True):
        a, b = divmod(pair, count)
        links[a].append((-size, b, a, first))
        links[b].append((-size, a, b, first))

    # From the first node outwards, each by the best known link to one that is done.
    done, frontier = {0}, sorted(links[0])
    while frontier:
        size, host, known, first = heapq.heappop(frontier)
        if host not in done:
            edge = _edge(observed[:, first : first - size], times, span_ns / windows)
            offsets[host] = offsets[known] + (edge if host > known else -edge)
            done.add(host)
            for link in links[host]:
                heapq.heappush(frontier, link)
    return Clocks(starts, times, offsets)
