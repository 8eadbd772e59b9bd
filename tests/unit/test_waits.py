"""The arithmetic of waits and of shared time, against plain versions of the same."""

from collections import Counter, defaultdict, deque
from dataclasses import fields

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from perflow.analysis.hangs import RankState, find_hang
from perflow.model.windows import thin
from perflow.process.thread_overlap import sample_ends, shares
from perflow.process.waits.charges import charge
from perflow.process.waits.clocks import align
from perflow.process.waits.coverage import Coverage
from perflow.process.waits.events import BARRIER, PROBE, RECEIVE, SEND, Events, in_order
from perflow.process.waits.matching import match_collectives, match_messages
from perflow.process.waits.states import KINDS, Waits, find_waits

MS = 1_000_000
FOREVER = 1 << 62


def events_of(rows):
    """What a row leaves out is 0, and a rank has a node and a thread to itself."""
    rows = [
        {"host": row["rank"], "thread": row["rank"], "began": row.get("posted", 0)} | row
        for row in rows
    ]
    columns = ([row.get(field.name, 0) for row in rows] for field in fields(Events))
    return in_order(Events(*(np.array(column, np.int64) for column in columns)))


small = st.integers(0, 2)


@given(st.lists(st.tuples(st.sampled_from([SEND, RECEIVE, PROBE]), small, small, small, small)))
def test_messages_match_in_order_within_their_envelope(calls):
    names = "kind", "rank", "peer", "tag", "channel"
    rows = [dict(zip(names, call, strict=True)) for call in calls]
    queues, expected = defaultdict(deque), set()
    for place, (kind, rank, peer, *rest) in enumerate(calls):
        if kind == SEND:
            queues[rank, peer, *rest].append(place)
    for place, (kind, rank, peer, *rest) in enumerate(calls):
        if kind != SEND and (queue := queues[peer, rank, *rest]):
            expected.add((queue.popleft() if kind == RECEIVE else queue[0], place))
    assert set(zip(*match_messages(events_of(rows)), strict=True)) == expected


@given(st.lists(st.integers(0, 10**9), min_size=2, max_size=8, unique=True))
def test_at_a_barrier_each_rank_waits_for_the_last(arrivals):
    last = max(arrivals)
    events = events_of(
        {"rank": rank, "kind": BARRIER, "posted": came, "ended": last + 100}
        for rank, came in enumerate(arrivals)
    )
    waits = find_waits(events, match_messages(events), match_collectives(events), FOREVER)
    assert sorted(zip(waits.rank, waits.peer, waits.end - waits.start, strict=True)) == [
        (rank, arrivals.index(last), last - came)
        for rank, came in enumerate(arrivals)
        if came < last
    ]


def test_a_call_that_completes_several_requests_waits_once_for_the_last():
    receive = {"rank": 0, "kind": RECEIVE, "began": 10 * MS, "ended": 91 * MS}
    events = events_of(
        [receive | {"peer": 1}, receive | {"peer": 2}]
        + [
            {"rank": r, "kind": SEND, "posted": t * MS, "ended": t * MS}
            for r, t in [(1, 90), (2, 50)]
        ]
    )
    waits = find_waits(events, match_messages(events), match_collectives(events), FOREVER)
    assert [(KINDS[k], p) for k, p in zip(waits.kind, waits.peer, strict=True)] == [
        ("late_sender", 1)
    ]
    assert waits.end - waits.start == 80 * MS


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(1, 3), st.integers(0, 30), st.integers(1, 30)),
        min_size=1,
    )
)
def test_passing_blame_on_keeps_each_wait_whole(drawn):
    rank, step, start, length = np.array(drawn, np.int64).T
    waits = Waits(rank, 0 * rank, 0 * rank, (rank + step) % 4, start * MS, (start + length) * MS)
    charges = charge(waits)
    owed = Counter()
    for wait, culprit, spent in zip(
        charges.wait, charges.culprit, (charges.end - charges.start) * charges.sign, strict=True
    ):
        owed[wait, culprit] += spent
    assert min(owed.values()) >= 0
    assert all(culprit != rank[wait] for wait, culprit in +owed)
    totals = [
        sum(spent for (wait, _), spent in owed.items() if wait == i) for i in range(len(rank))
    ]
    assert totals == (length * MS).tolist()


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=4),
    st.integers(-50, 50),
    st.randoms(use_true_random=False),
)
def test_clocks_are_aligned_despite_offset_and_drift(offsets, parts_per_million, random):
    offsets = [0, *offsets]

    def read(host, instant):
        return instant + offsets[host] + (instant * parts_per_million // 10**6 if host else 0)

    instants = range(0, 200_000 * MS, 4000 * MS)
    events = events_of(
        {"rank": host, "kind": BARRIER, "tag": step, "posted": read(host, instant - 5 * MS)}
        | {"ended": read(host, instant + random.randint(0, 30_000))}
        for host in range(len(offsets))
        for step, instant in enumerate(instants)
    )
    clocks = align(events, match_messages(events), match_collectives(events))
    for host in range(len(offsets)):
        seen = np.array([read(host, instant) for instant in instants])
        assert np.abs(clocks.corrected(host, seen) - instants).max() < 0.8 * MS


@given(st.lists(st.tuples(small, st.integers(0, 60), st.integers(1, 9)), min_size=1))
def test_each_moment_is_shared_among_the_threads_that_ran_in_it(samples):
    threads, times, weights = np.array(samples, np.int64).T
    ends = sample_ends(threads, times, weights)
    spans = [range(end - weight, end) for end, weight in zip(ends, weights, strict=True)]
    by_thread = Counter(
        (t, moment) for t, span in zip(threads, spans, strict=True) for moment in span
    )
    assert (ends <= times).all()
    assert set(by_thread.values()) == {1}
    running = Counter(moment for span in spans for moment in span)
    assert shares(ends, weights) == approx([sum(1 / running[m] for m in span) for span in spans])


@given(st.lists(st.tuples(st.integers(0, 500), st.sampled_from([SEND, BARRIER]))), small)
def test_longer_periods_need_only_what_shorter_ones_kept(calls, doublings):
    posted, kinds = np.array(sorted(calls), np.int64).reshape(-1, 2).T
    first = thin(posted, kinds, 5, 8).kept
    again, direct = (thin(posted[k], kinds[k], 5 + doublings, 8) for k in (first, slice(None)))
    assert np.flatnonzero(first)[again.kept].tolist() == np.flatnonzero(direct.kept).tolist()
    assert again.gaps.tolist() == direct.gaps.tolist()


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 99))))
def test_a_rank_that_always_waits_is_estimated_exactly(windows):
    gaps = [(100 * period, 100 * period + length, 100 * period + 100) for period, length in windows]
    coverage = Coverage.around(np.array(gaps, np.int64).reshape(-1, 3), 0)
    parts, weights = coverage.clip(Waits(*np.array([[0], [0], [0], [1], [0], [1000]])))
    assert ((parts.end - parts.start) * weights).sum() == approx(1000)
    assert (parts.end - parts.start).sum() == 1000 - coverage.missing_ns


def state(rank, call, peer=None, for_s=9.0):
    tag = None if peer is None else 0
    return RankState(rank, "n1", 1, call, peer, tag, False, for_s, for_s, "f", None, None, None)


def test_a_ring_of_receives_is_a_cycle():
    hang = find_hang([state(rank, "MPI_Recv", (rank + 1) % 3) for rank in range(3)])
    assert (hang.cycle, hang.different) == ([0, 1, 2], [])


def test_one_idle_rank_among_busy_ones_is_no_hang():
    busy = [state(rank, "MPI_Allreduce", for_s=0.01) for rank in range(1, 4)]
    assert find_hang([state(0, "MPI_Recv", 1), *busy]) is None
