"""Matches each receive to its send, and groups the calls of each collective, with no clock."""

import numpy as np

from perflow.model.sums import Integers
from perflow.process.waits.events import COLLECTIVE, PROBE, RECEIVE, SEND, Events, hashed


def match_messages(events: Events) -> tuple[Integers, Integers]:
    """Pairs of places: a send, and the receive or probe that found it."""
    is_known = (events.sequence > 0) & (events.peer >= 0)
    sends = np.flatnonzero(is_known & (events.kind == SEND))
    takers = np.flatnonzero(is_known & ((events.kind == RECEIVE) | (events.kind == PROBE)))
    if not len(sends) or not len(takers):
        return sends[:0], takers[:0]

    def by_key(places: Integers, sender: Integers, receiver: Integers) -> tuple[Integers, ...]:
        columns = events.channel, sender, receiver, events.tag, events.sequence
        keys = hashed(*(column[places] for column in columns))
        order = np.argsort(keys)
        return places[order], keys[order]

    sends, send_keys = by_key(sends, events.rank, events.peer)
    takers, keys = by_key(takers, events.peer, events.rank)
    wanted = np.searchsorted(send_keys, keys).clip(0, len(sends) - 1)
    found = send_keys[wanted] == keys
    return sends[wanted[found]], takers[found]


def match_collectives(events: Events) -> tuple[Integers, Integers]:
    """The places of the collective events, and for each a number that its fellows share."""
    places = np.flatnonzero(events.kind >= COLLECTIVE)
    keys = hashed(events.channel[places], events.tag[places])
    return places, np.unique(keys, return_inverse=True)[1]
