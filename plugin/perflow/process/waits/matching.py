"""Matches each receive to its send, and groups the calls of each collective, with no clock."""

import numpy as np

from perflow.model.sums import Integers
from perflow.process.waits.events import COLLECTIVE, PROBE, RECEIVE, SEND, Events

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _hashed(*columns: Integers) -> Integers:
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        key = (key ^ column.astype(np.uint64)) * _MULTIPLIER
        key ^= key >> np.uint64(29)
    return key.astype(np.int64)


def match_messages(events: Events) -> tuple[Integers, Integers]:
    """Pairs of places: a send, and the receive or probe that found it.

    Messages with one sender, receiver, communicator and tag cannot overtake each other, so the
    Nth receive to be posted takes the Nth send.
    """
    sends = np.flatnonzero(events.kind == SEND)
    takers = np.flatnonzero(
        ((events.kind == RECEIVE) | (events.kind == PROBE)) & (events.peer >= 0)
    )
    if not len(sends) or not len(takers):
        return sends[:0], takers[:0]

    def in_order(places: Integers, sender: Integers, receiver: Integers) -> tuple[Integers, ...]:
        keys = _hashed(*(c[places] for c in (events.channel, sender, receiver, events.tag)))
        order = np.argsort(keys, kind="stable")
        return places[order], keys[order]

    sends, send_keys = in_order(sends, events.rank, events.peer)
    takers, keys = in_order(takers, events.peer, events.rank)
    consumes = events.kind[takers] == RECEIVE
    earlier = np.cumsum(consumes) - consumes
    earlier -= earlier[np.searchsorted(keys, keys)]
    wanted = np.searchsorted(send_keys, keys) + earlier
    found = send_keys[wanted.clip(0, len(sends) - 1)] == keys
    found &= wanted < len(sends)
    return sends[wanted[found]], takers[found]


def match_collectives(events: Events) -> tuple[Integers, Integers]:
    """The places of the collective events, and for each a number that its fellows share."""
    places = np.flatnonzero(events.kind >= COLLECTIVE)
    keys = _hashed(events.channel[places], events.tag[places])
    return places, np.unique(keys, return_inverse=True)[1]
