"""The waits: for each call that could not go on, how long it was held, and by whom."""

from dataclasses import dataclass

import numpy as np

from perflow.model.sums import Integers
from perflow.process.waits.events import INIT, NEVER, RECEIVE, Events

KINDS = ("late_sender", "late_receiver", "collective")
_LATE_SENDER, _LATE_RECEIVER, _COLLECTIVE = range(3)

_CLOCK_ERROR_NS = 1_000_000


@dataclass(frozen=True)
class Waits:
    """`peer` is the rank whose call ended the wait."""

    rank: Integers
    call: Integers
    kind: Integers
    peer: Integers
    start: Integers
    end: Integers


def _latest_cause(events: Events, places: Integers) -> Integers:
    """What comes after a call's end has not held it, but clocks are not exact."""
    ended = events.ended[places]
    return ended + np.minimum((ended - events.began[places]) // 10, _CLOCK_ERROR_NS)


def _last_to_come(events: Events, places: Integers, groups: Integers) -> tuple[Integers, Integers]:
    """For each member of a collective, the last one that came before it left.

    That is the last of all at a barrier, and the root or a rank that relays for it at a broadcast.
    """
    times = np.concatenate([events.posted[places], _latest_cause(events, places)])
    order = np.lexsort((times, np.tile(groups, 2)))
    is_entry = order < len(places)
    newest = order[np.maximum.accumulate(np.where(is_entry, np.arange(len(order)), 0))]
    members, lasts = order[~is_entry] - len(places), newest[~is_entry]
    kept = (lasts < len(places)) & (groups[lasts % len(places)] == groups[members])
    return places[members[kept]], places[lasts[kept]]


def find_waits(
    events: Events,
    messages: tuple[Integers, Integers],
    collectives: tuple[Integers, Integers],
    until: int,
) -> Waits:
    """`events` are on one clock. Waits that end after `until` are left out."""
    sends, takers = messages
    taken = events.kind[takers] == RECEIVE
    places, groups = collectives
    members, lasts = _last_to_come(events, places, groups) if len(places) else (places, places)
    held = np.concatenate([takers, sends[taken], members])
    causes = np.concatenate([sends, takers[taken], lasts])
    kinds = np.repeat(
        [_LATE_SENDER, _LATE_RECEIVER, _COLLECTIVE], [len(takers), taken.sum(), len(members)]
    )
    came = events.posted[causes]
    waited = np.minimum(came, events.ended[held]) - events.began[held]
    kept = (events.ended[held] > NEVER) & (waited > 0) & (came <= until)
    kept &= (kinds == _LATE_SENDER) | (came <= _latest_cause(events, held))
    kept &= (events.kind[held] != INIT) & (events.rank[held] != events.rank[causes])
    held, causes, kinds, waited = held[kept], causes[kept], kinds[kept], waited[kept]

    # A call that completes several requests waited once, for the last. A send that needed no
    # receiver looks held too, so a sender who is nearly as late is the likelier cause.
    began, threads = events.began[held], events.thread[held]
    order = np.lexsort((np.where(kinds == _LATE_RECEIVER, 0.9 * waited, waited), began, threads))
    is_last = np.r_[(np.diff(began[order]) != 0) | (np.diff(threads[order]) != 0), True]
    chosen = order[is_last[: len(order)]]
    held = held[chosen]
    return Waits(
        events.rank[held],
        events.call[held],
        kinds[chosen],
        events.rank[causes[chosen]],
        began[chosen],
        began[chosen] + waited[chosen],
    )
