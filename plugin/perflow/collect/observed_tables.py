"""Writes what the observer saw of a process, without counting twice what the runtime has."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perflow.collect.counted_events import scale_counts
from perflow.collect.frames import FrameTable, SpoolPaths
from perflow.collect.observation import Observation, plain_rows
from perflow.collect.process_images import Image
from perflow.collect.sources.interpreters import interpreter_rows
from perflow.collect.spool import LARGEST, Records
from perflow.collect.spool_rows import (
    are_whole,
    sample_table,
    thread_rows,
    user_shares,
    wall_rows,
)
from perflow.collect.timed_calls import add_later_waiting
from perflow.store.nodefile import ROWS_PER_GROUP, NodeWriter
from perflow.store.schema import Row

_NEVER = 1 << 62
_LATER_FIGURES = ("ended_ns", "user_s", "system_s", "waiting_for_cpu_s")


@dataclass(frozen=True)
class _Grouped:
    """Records, with an order in which each process's are together."""

    records: Records
    order: NDArray[np.intp]
    owners: NDArray[np.int64]  # in that order

    @classmethod
    def by(cls, records: Records, owners: NDArray[np.int64]) -> "_Grouped":
        order = np.argsort(owners, kind="stable")
        return cls(records, order, owners[order])

    def places(self, processes: list[int]) -> NDArray[np.intp]:
        ends = self.owners.searchsorted([[n, n + 1] for n in processes]).tolist()
        return np.concatenate([self.order[first:end] for first, end in ends])


def _take_later_figures(thread: Row, seen: Row) -> None:
    """The runtime's stop at a thread's last sample, unless that thread ended in good order."""
    spent_s = thread["user_s"] + thread["system_s"]
    if seen["ended_ns"] > thread["ended_ns"] and seen["user_s"] + seen["system_s"] >= spent_s:
        add_later_waiting(thread, seen["waiting_for_cpu_s"])
        thread |= {key: seen[key] for key in _LATER_FIGURES}


class ObservedTables:
    def __init__(
        self, observation: Observation, out: NodeWriter, tree: FrameTable, ended_ns: int | None
    ) -> None:
        self._observation, self._out = observation, out
        self._spool = spool = observation.spool
        self._paths = SpoolPaths(spool, tree)
        self._is_whole = observation.saw_until(ended_ns)
        threads, owners = observation.threads, observation.owners
        self._threads = _Grouped.by(threads, owners)
        self._shares = user_shares(threads)
        self._counts = scale_counts(spool, threads, 0)
        samples = next(spool.samples(spool.section("SAMPLES").count or 1), None)
        self._samples = None if samples is None else self._by_process(samples)
        self._walls = self._by_process(spool.table("wall"))
        interpreters = spool.table("interpreter")
        self._interpreters = _Grouped.by(interpreters, interpreters["process"].astype(np.int64))
        self._sizes = defaultdict(list)
        for size in plain_rows(spool.table("observed_size")):
            self._sizes[size["process"]].append(size)
        self._lost_samples = spool.section("SAMPLES").lost
        # For each of its threads: the number in the process, and from when its samples count.
        self._numbers = np.zeros(len(threads), np.int32)
        self._from_ns = np.zeros(len(threads), np.uint64)

    def _by_process(self, records: Records) -> _Grouped:
        is_whole = are_whole(self._spool, records, len(self._observation.owners))
        owners = np.zeros(len(records), np.int64)
        owners[is_whole] = self._observation.owners[records["thread"][is_whole]]
        return _Grouped.by(records, owners)

    def _join_threads(self, image: Image, row: Row, threads: list[Row]) -> list[int]:
        """Adds to the runtime's `threads`. Returns those whose counts the runtime lacks."""
        places = self._threads.places(image.observed)
        record = self._observation.processes[image.observed[-1] - 1]
        is_whole = self._is_whole or bool(record["ended_ns"])
        known = {thread["tid"]: thread for thread in threads}
        # In another pid namespace, the runtime has other ids for the same threads.
        is_renumbered = bool(threads) and record["pid"] != row["pid"]
        added = []
        for seen in thread_rows(
            self._spool, self._observation.threads[places], row, is_whole=is_whole
        ):
            place = int(places[seen["thread"]])
            twin = threads[0] if is_renumbered else known.get(seen["tid"])
            if not twin:
                number = 1 + max((thread["thread"] for thread in threads[-1:]), default=-1)
                threads.append(twin := seen | {"thread": number, "observed": True})
            elif image.omissions and not is_renumbered:  # it stepped aside
                self._from_ns[place] = max(0, twin["ended_ns"] - self._spool.unix_ns(0))
            else:
                self._from_ns[place] = _NEVER
            self._numbers[place] = twin["thread"]
            if not is_renumbered and (gil_ns := int(self._observation.gil_ns[place])):
                twin["waiting_for_gil_s"] = min(gil_ns, LARGEST) / 1e9
            added += [place] if self._from_ns[place] < _NEVER else []
            if not is_renumbered and row["ending"] != "exec" and (image.omissions or is_whole):
                _take_later_figures(twin, seen)
        return added

    def _add_samples(self, image: Image, row: Row, events: list[str]) -> None:
        if not self._samples:
            return
        places = self._samples.places(image.observed)
        for first in range(0, len(places), ROWS_PER_GROUP):
            samples = self._samples.records.take(places[first : first + ROWS_PER_GROUP])
            samples = samples.compress(samples["time_ns"] >= self._from_ns[samples["thread"]])
            row["paced_s"] += int(samples["weight_us"].sum(dtype=np.uint64)) / 1e6
            samples["weight_us"] = np.rint(samples["weight_us"] * self._shares[samples["thread"]])
            if len(samples):
                table = sample_table(
                    self._spool, samples, self._paths, self._counts, events, row, self._numbers
                )
                self._out.add("sample", table)

    def _add_walls(self, image: Image, row: Row) -> None:
        totals = self._walls.records.take(self._walls.places(image.observed))
        rows = [
            wall | {"thread": int(self._numbers[wall["thread"]])}
            for wall in wall_rows(self._spool, totals, self._paths, row["process"])
            if wall["state"] != "system" or self._from_ns[wall["thread"]] < _NEVER
        ]
        self._out.add_rows("wall", rows)

    def _add_sizes(self, image: Image, row: Row) -> None:
        rows = [
            {"process": row["process"], "time_us": self._spool.unix_ns(size["time_ns"]) // 1000}
            | dict.fromkeys(("resident_bytes", "most_resident_bytes"), size["resident_bytes"])
            | {"virtual_bytes": size["virtual_bytes"]}
            for number in image.observed
            for size in self._sizes[number]
        ]
        self._out.add_rows("footprint", rows)

    def add_process(self, image: Image, row: Row, threads: list[Row], events: list[str]) -> None:
        """`threads` has the runtime's rows for it, and gains the rest."""
        counted = self._join_threads(image, row, threads)
        row["lost_samples"] += self._lost_samples
        self._lost_samples = 0  # they are the step's, and are counted once
        if counted:
            records = self._observation.threads[counted]
            self._out.add_rows("counter", scale_counts(self._spool, records, row["process"]).rows)
            self._add_samples(image, row, events)
        self._add_walls(image, row)
        record = self._observation.processes[image.observed[-1] - 1]
        row |= {key: record[key] or None for key in ("input_pipe", "output_pipe")}
        interpreters = self._interpreters.records.take(self._interpreters.places(image.observed))
        self._out.add_rows("interpreter", interpreter_rows(interpreters, row["process"]))
        if not image.path:
            self._add_sizes(image, row)
