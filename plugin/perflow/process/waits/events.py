"""A run's MPI events, as columns. Instants are ns from `origin_ns`, by each node's clock."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perflow.model.spool_layout import CONSTANTS
from perflow.model.sums import Integers, column_of
from perflow.model.windows import thin
from perflow.process.facts import RunFacts
from perflow.store.schema import Row

SEND, RECEIVE, PROBE, COLLECTIVE, BARRIER, INIT = (
    CONSTANTS[f"POST_{name}"]
    for name in ("SEND", "RECEIVE", "PROBE", "COLLECTIVE", "BARRIER", "INIT")
)

# The analysis holds them all, at about 250 bytes each. Past this it takes windows of them.
MOST_EVENTS = 10_000_000
# It takes fewer windows, down to the least, sooner than windows of fewer events than this.
_ENOUGH_IN_A_WINDOW, _LEAST_WINDOWS = 250, 4
NEVER = -(1 << 61)
_COLUMNS = (
    *("thread", "kind", "call", "channel", "peer", "tag", "size", "sequence"),
    *("posted_ns", "pending_ns", "waited_ns"),
)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hashed(*columns: NDArray[Any]) -> Integers:
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        key = (key ^ column.astype(np.uint64)) * _MULTIPLIER
        key ^= key >> np.uint64(29)
    return key.astype(np.int64)


@dataclass(frozen=True)
class Events:
    """Each rank's are in the order of posting. One that never completed ends at NEVER."""

    rank: Integers
    host: Integers
    thread: Integers  # distinct across the run
    kind: Integers
    call: Integers
    channel: Integers
    peer: Integers
    tag: Integers
    size: Integers
    sequence: Integers  # the same on both sides of a message, and 0 where it is not known
    posted: Integers
    began: Integers
    ended: Integers

    def __len__(self) -> int:
        return len(self.rank)

    def with_times(self, posted: Integers, began: Integers, ended: Integers) -> "Events":
        return replace(self, posted=posted, began=began, ended=ended)

    def only(self, kept: NDArray[np.bool_]) -> "Events":
        return Events(*(column[kept] for column in vars(self).values()))


@dataclass(frozen=True)
class RecordedEvents:
    events: Events
    hosts: list[str]
    calls: list[str]
    origin_ns: int
    # For each rank whose later events are missing: the place of its last one.
    cut_at: Integers
    # One row for each stretch that a rank has no record of: its host, and as in `Thinned.gaps`.
    gaps: Integers


def in_order(events: Events) -> Events:
    """Numbers the messages of whole records.

    Messages with one sender, receiver, communicator and tag cannot overtake each other, so the
    Nth receive to be posted takes the Nth send. A probe sees what the next receive takes.
    """
    keys = hashed(events.rank, events.kind == SEND, events.channel, events.peer, events.tag)
    order = np.argsort(keys, kind="stable")
    counts = (events.kind[order] == SEND) | (events.kind[order] == RECEIVE)
    earlier = np.cumsum(counts) - counts
    sequence = np.empty_like(earlier)
    sequence[order] = 1 + earlier - earlier[np.searchsorted(keys[order], keys[order])]
    return replace(events, sequence=sequence)


def _by_process(facts: RunFacts) -> Iterator[tuple[Row, pa.RecordBatch]]:
    def pieces() -> Iterator[tuple[int, pa.RecordBatch]]:
        for node, first in zip(facts.nodes, facts.first_ids, strict=True):
            for batch in node.batches("mpi_event"):
                owners = column_of(batch, "process")
                starts = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)]
                for start, end in pairwise(starts):
                    yield first + int(owners[start]), batch.slice(start, end - start)

    for number, own in groupby(pieces(), key=lambda piece: piece[0]):
        if 0 <= number < len(facts.processes):
            table = pa.Table.from_batches([batch for _, batch in own]).combine_chunks()
            yield facts.processes[number], table.to_batches()[0]


def _events_of(process: Row, table: pa.RecordBatch, host: int, calls: dict[str, int]) -> Events:
    """Its instants are in Unix time."""
    columns = {name: column_of(table, name) for name in _COLUMNS}
    names = np.array([calls.setdefault(call, len(calls)) for call in process["mpi_calls"]])
    is_pending = np.asarray(table["waited_ns"].is_null())
    posted = columns.pop("posted_ns")
    began = np.where(is_pending, NEVER, posted + columns.pop("pending_ns"))
    return Events(
        rank=np.full(len(table), process["rank"]),
        host=np.full(len(table), host),
        thread=columns.pop("thread") | process["process_id"] << 16,
        call=names[columns.pop("call")],
        posted=posted,
        began=began,
        ended=began + columns.pop("waited_ns"),
        **columns,
    )


def _windows_for(processes: list[Row]) -> tuple[int, int]:
    """The bits of a period, and a window's events, with which each process keeps to its share."""
    share = MOST_EVENTS // len(processes)
    periods = min(max(share // _ENOUGH_IN_A_WINDOW, _LEAST_WINDOWS), CONSTANTS["MPI_PERIODS"])
    life_ns = max(row["ended_ns"] - row["started_ns"] for row in processes)
    bits = max(1, life_ns // (periods - 1)).bit_length()
    return bits, max(1, share * 7 // 8 // ((life_ns >> bits) + 2))


def read_events(facts: RunFacts) -> RecordedEvents | None:
    recorded = [row for row in facts.processes if row["mpi_calls"] and row["rank"] is not None]
    if not recorded:
        return None
    origin_ns = min(row["started_ns"] for row in recorded)
    hosts = list(dict.fromkeys(row["host"] for row in sorted(recorded, key=lambda r: r["rank"])))
    host_numbers = {host: number for number, host in enumerate(hosts)}
    gaps = defaultdict(list)
    for node, first in zip(facts.nodes, facts.first_ids, strict=True):
        for gap in node.rows("mpi_gap"):
            gaps[first + gap["process"]].append([gap["period_ns"], gap["from_ns"], gap["to_ns"]])
    has_whole_records, windows = not gaps, _windows_for(recorded)
    calls: dict[str, int] = {}
    parts, cut_at, all_gaps, count = [], [], [], 0
    for process, table in _by_process(facts):
        if not process["mpi_calls"] or process["rank"] is None:
            continue
        host = host_numbers[process["host"]]
        events = _events_of(process, table, host, calls)
        events = in_order(events) if has_whole_records else events
        missing = gaps.get(process["process_id"], [])
        if len(events) > MOST_EVENTS // len(recorded):
            thinned = thin(np.maximum.accumulate(events.posted), events.kind, *windows)
            events, missing = events.only(thinned.kept), missing + thinned.gaps.tolist()
        parts.append(events)
        count += len(events)
        cut_at += [count - 1] if process["lost_events"] else []
        all_gaps += [[host, *(min(t, process["ended_ns"]) - origin_ns for t in g)] for g in missing]
    if not parts:
        return None
    events = Events(*(np.concatenate([vars(p)[name] for p in parts]) for name in vars(parts[0])))
    for column in (events.posted, events.began, events.ended):
        column[column > NEVER] -= origin_ns
    return RecordedEvents(
        events,
        hosts,
        list(calls),
        origin_ns,
        np.array(cut_at, np.int64),
        np.array(all_gaps, np.int64).reshape(-1, 4),
    )
