"""A run's MPI events, as columns. Instants are ns from `origin_ns`, by each node's clock."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from perflow.model.spool_layout import CONSTANTS
from perflow.model.sums import Integers, column_of
from perflow.process.facts import RunFacts

SEND, RECEIVE, PROBE, COLLECTIVE, BARRIER, INIT = (
    CONSTANTS[f"POST_{name}"]
    for name in ("SEND", "RECEIVE", "PROBE", "COLLECTIVE", "BARRIER", "INIT")
)

# The analysis holds them all, at about 250 bytes each. Past this it covers the run's start.
MOST_EVENTS = 10_000_000
NEVER = -(1 << 61)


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
    posted: Integers
    began: Integers
    ended: Integers

    def __len__(self) -> int:
        return len(self.rank)

    def with_times(self, posted: Integers, began: Integers, ended: Integers) -> "Events":
        return replace(self, posted=posted, began=began, ended=ended)


@dataclass(frozen=True)
class RecordedEvents:
    events: Events
    hosts: list[str]
    calls: list[str]
    origin_ns: int
    # For each rank whose later events are missing: the place of its last one.
    cut_at: Integers


def read_events(facts: RunFacts) -> RecordedEvents | None:
    recorded = [row for row in facts.processes if row["mpi_calls"] and row["rank"] is not None]
    if not recorded:
        return None
    quota = MOST_EVENTS // len(recorded)
    origin_ns = min(row["started_ns"] for row in recorded)
    hosts = list(dict.fromkeys(row["host"] for row in sorted(recorded, key=lambda r: r["rank"])))
    host_numbers = {host: number for number, host in enumerate(hosts)}
    calls: dict[str, int] = {}
    parts: list[list[Integers]] = []
    taken = {row["process_id"]: 0 for row in recorded}
    last_place: dict[int, int] = {}
    is_cut = {row["process_id"] for row in recorded if row["lost_events"]}
    count = 0
    for node, first in zip(facts.nodes, facts.first_ids, strict=True):
        for batch in node.batches("mpi_event"):
            owners = column_of(batch, "process")
            starts = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)]
            for start, end in pairwise(starts):
                number = first + int(owners[start])
                if number not in taken:
                    continue
                room = min(end - start, quota - taken[number])
                if room < end - start:
                    is_cut.add(number)
                if not room:
                    continue
                process, piece = facts.processes[number], batch.slice(start, room)
                names = np.array([calls.setdefault(c, len(calls)) for c in process["mpi_calls"]])
                posted = column_of(piece, "posted_ns") - origin_ns
                is_pending = np.asarray(piece["waited_ns"].is_null())
                began = np.where(is_pending, NEVER, posted + column_of(piece, "pending_ns"))
                parts.append(
                    [
                        np.full(room, process["rank"]),
                        np.full(room, host_numbers[process["host"]]),
                        column_of(piece, "thread") | number << 16,
                        column_of(piece, "kind"),
                        names[column_of(piece, "call")],
                        *(column_of(piece, name) for name in ("channel", "peer", "tag", "size")),
                        posted,
                        began,
                        began + column_of(piece, "waited_ns"),
                    ]
                )
                taken[number] += room
                count += room
                last_place[number] = count - 1
    if not parts:
        return None
    events = Events(*map(np.concatenate, zip(*parts, strict=True)))
    cut_at = np.array([last_place[number] for number in is_cut if number in last_place], np.int64)
    return RecordedEvents(events, hosts, list(calls), origin_ns, cut_at)
