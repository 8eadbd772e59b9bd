"""Collects MPI's totals, the sizes of its transfers, and with `waits` its events."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from perflow.collect.context import Collector, ProcessSpool
from perflow.collect.labels import labels
from perflow.collect.spool import LARGEST, Records, Spool
from perflow.collect.timed_calls import open_call_s
from perflow.model.spool_layout import CONSTANTS, RECORDS, names_of
from perflow.model.windows import thin
from perflow.store.nodefile import ROWS_PER_GROUP, NodeWriter
from perflow.store.schema import Row, from_arrays
from perflow.tables.catalog import NODE_TABLES

_OPERATIONS = {n: name for n, name in names_of("OPERATION_").items() if name != "none"}
_KINDS = names_of("POST_")
_KEY = ("call", "operation", "peer", "tag")
_MOST_PERIOD_BITS = 56
_UNSET = np.iinfo(np.uint64).max


def _merged(rows: Records) -> dict[str, Records]:
    """One row for each key, of the several threads'. Ranks and tags that are none become -1."""
    keys = np.stack([rows[name].astype(np.int64) for name in _KEY]).clip(-1)
    order = np.lexsort(keys[::-1])
    keys, rows = keys[:, order], rows[order]
    starts = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
    merged = dict(zip(_KEY, keys[:, starts], strict=True))
    for name in ("calls", "transfers", "ticks", "bytes"):
        merged[name] = np.add.reduceat(rows[name].clip(-LARGEST << 4, LARGEST << 4), starts).clip(0)
    for unit in ("ticks", "bytes"):
        merged[f"least_{unit}"] = np.minimum.reduceat(rows[f"least_{unit}"], starts)
        merged[f"most_{unit}"] = np.maximum.reduceat(rows[f"most_{unit}"], starts)
        squares = np.nan_to_num(rows[f"squared_{unit}"]).clip(-1e60, 1e60)
        merged[f"squared_{unit}"] = np.add.reduceat(squares, starts).clip(0)
    used = (merged["calls"] > 0) | (merged["transfers"] > 0)
    return {name: column[used] for name, column in merged.items()}


def _totals(spool: Spool, process: Row) -> pa.Table | None:
    rows = spool.table("mpi_row")
    rows = rows.compress(rows["call"] > 0)
    if not len(rows):
        return None
    if "spawned" in process:  # its peers are numbered in another world than the run's ranks
        rows["peer"] = rows["tag"] = -1
    merged = _merged(rows)
    peers = merged["peer"]
    if process["world_size"] == 1 and process["rank"]:  # one of several that each run alone
        peers = np.where(peers == 0, process["rank"], peers)
    untimed = merged["least_ticks"] == _UNSET
    no_data = merged["transfers"] == 0
    arrays: dict[str, Any] = {
        "process": process["process"],
        "call": labels(merged["call"], lambda offset: spool.text(offset) or "?"),
        "operation": labels(merged["operation"], _OPERATIONS.get),
        "peer": pa.array(peers, pa.int32(), mask=peers < 0),
        "mpi_tag": pa.array(merged["tag"], pa.int32(), mask=merged["tag"] < 0),
        "calls": merged["calls"],
        "wall_s": merged["ticks"] * spool.tick_s,
        "least_s": pa.array(merged["least_ticks"] * spool.tick_s, mask=untimed),
        "most_s": pa.array(merged["most_ticks"] * spool.tick_s, mask=untimed),
        "squared_s": merged["squared_ticks"] * spool.tick_s**2,
        "unfinished": 0,
    }
    if process["mpi_library"]:
        arrays |= {name: merged[name] for name in ("transfers", "bytes", "squared_bytes")}
        for name in ("least_bytes", "most_bytes"):
            arrays[name] = pa.array(merged[name].clip(0, LARGEST).astype(np.int64), mask=no_data)
    return from_arrays(NODE_TABLES["mpi"], len(peers), arrays)


def _unfinished_rows(spool: Spool, process: Row) -> list[Row]:
    """A job that hangs until its time limit has spent most of its life in these."""
    rows = []
    for activity in spool.table("activity"):
        if activity["state"] == CONSTANTS["STATE_MPI"]:
            wall_s = open_call_s(spool, activity, process["ended_ns"])
            peer = -1 if "spawned" in process else int(activity["peer"])
            tag = int(activity["tag"])
            nothing = 0 if process["mpi_library"] else None
            rows.append(
                {"process": process["process"], "call": spool.text(int(activity["call"])) or "?"}
                | {"peer": peer if peer >= 0 else None, "mpi_tag": tag if tag >= 0 else None}
                | {"calls": 1, "unfinished": 1, "transfers": nothing, "bytes": nothing}
                | {"wall_s": wall_s, "least_s": wall_s, "most_s": wall_s, "squared_s": wall_s**2}
            )
    return rows


def _size_rows(spool: Spool, process: int) -> list[Row]:
    last = RECORDS["mpi_sizes"]["transfers"].shape[0] - 1
    counts: Counter[tuple[int, int, int]] = Counter()
    for record in spool.table("mpi_sizes"):
        for size in np.flatnonzero(record["transfers"]).tolist():
            counts[int(record["call"]), int(record["operation"]), size] += int(
                record["transfers"][size]
            )
    return [
        {
            "process": process,
            "call": spool.text(call) or "?",
            "operation": _OPERATIONS.get(operation),
            "up_to_bytes": 1 << size >> 1 if size < last else None,
            "transfers": min(count, LARGEST),
        }
        for (call, operation, size), count in counts.items()
        if count > 0
    ]


class MpiCollector(Collector):
    SECTIONS = ("MPI_ROW", "MPI_SIZES")

    def __init__(self, out: NodeWriter) -> None:
        super().__init__(out)
        self._worlds: Counter[tuple[str | None, int | None]] = Counter()

    def add_process(self, process: ProcessSpool) -> None:
        self._add(process.spool, process.row, process.launch)

    def _add(self, spool: Spool, process: Row, launch: str | None) -> None:
        if totals := _totals(spool, process):
            self.out.add("mpi", totals)
        self.out.add_rows("mpi", _unfinished_rows(spool, process))
        self.out.add_rows("mpi_size", _size_rows(spool, process["process"]))
        if (process["world_size"] or 0) > 1 and "spawned" not in process:
            # A script may run one MPI program after another, and each numbers its channels afresh.
            self._worlds[launch, process["rank"]] += 1
            world = f"{launch} {self._worlds[launch, process['rank']]}"
            self._add_events(spool, process, zlib.crc32(os.fsencode(world)) << 24)

    def _records(self, spool: Spool, process: Row) -> Iterator[Records]:
        """Its operations, in the order of posting. What they leave out goes into `mpi_gap`."""
        windows = spool.table("mpi_windows")
        bits, quota = windows[0].item() if len(windows) else (0, 0)
        if not quota or bits > _MOST_PERIOD_BITS:
            yield from spool.stream("mpi_event", ROWS_PER_GROUP)
            return
        records = spool.table("mpi_event")
        posted_ns = records["posted_ns"].clip(0, 1 << 62).astype(np.int64)
        order = np.lexsort((records["ordinal"], posted_ns))
        thinned = thin(
            posted_ns[order] + spool.facts["epoch_ns"], records["kind"][order], bits, quota
        )
        self.out.add_rows(
            "mpi_gap",
            [
                {"process": process["process"], "period_ns": period, "from_ns": start, "to_ns": end}
                for period, start, end in thinned.gaps.tolist()
            ],
        )
        order = order[thinned.kept]
        for first in range(0, len(order), ROWS_PER_GROUP):
            yield records.take(order[first : first + ROWS_PER_GROUP])

    def _add_events(self, spool: Spool, process: Row, world: int) -> None:
        calls: dict[int, int] = {}
        for claimed in self._records(spool, process):
            events = claimed.compress(
                np.isin(claimed["kind"], list(_KINDS))
                & (claimed["posted_ns"] >= spool.facts["started_ns"])
                & (claimed["posted_ns"] < 1 << 62)
                & ((claimed["began_ns"] <= claimed["ended_ns"]) | (claimed["ended_ns"] == 0))
                & (np.maximum(claimed["began_ns"], claimed["ended_ns"]) < 1 << 62)
            )
            posted, began, ended = (
                events[f"{name}_ns"].astype(np.int64) for name in ("posted", "began", "ended")
            )
            is_pending = (began == 0) | (ended == 0)
            distinct, index = np.unique(events["call"], return_inverse=True)
            numbers = [calls.setdefault(offset, len(calls)) for offset in distinct.tolist()]
            arrays: dict[str, Any] = {
                name: events[name].astype(np.int64)
                for name in ("thread", "kind", "peer", "tag", "size", "sequence")
            }
            arrays |= {
                "process": process["process"],
                "call": np.array(numbers, np.int64)[index],
                "channel": events["channel"].astype(np.int64) ^ world,
                "posted_ns": posted + spool.facts["epoch_ns"],
                "pending_ns": pa.array(began - posted, mask=is_pending),
                "waited_ns": pa.array(ended - began, mask=is_pending),
            }
            self.out.add("mpi_event", from_arrays(NODE_TABLES["mpi_event"], len(events), arrays))
        process["mpi_calls"] = [spool.text(offset) or "?" for offset in calls]


COLLECTOR = MpiCollector
