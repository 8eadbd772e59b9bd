"""Turns a node's spool files into the tables of its node file, one file at a time."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perflow.collect.binaries import Binary
from perflow.collect.images import Image, without_deleted
from perflow.collect.layout import CONSTANTS, RECORDS
from perflow.collect.spool import ADDRESS_BITS, Records, Spool, open_spool
from perflow.store.nodefile import ROWS_PER_GROUP, NodeWriter
from perflow.store.schema import MAX_EVENTS, NODE_TABLES, Row, from_arrays

logger = logging.getLogger(__name__)

Ids = NDArray[np.int64]

_ADDRESS_MASK = (1 << ADDRESS_BITS) - 1
# The kernel tells user from system time by its ticks, so a briefer thread's is too rough to use.
_ENOUGH_TICKS_NS = 200_000_000
_LARGEST_COUNT = 1 << 56
_SOURCES = {CONSTANTS["SOURCE_TIMER"]: "cpu-timer", CONSTANTS["SOURCE_TASK_CLOCK"]: "task-clock"}


class CallTree:
    """The node's call paths and modules. Ranks of one program share nearly all of them."""

    def __init__(self) -> None:
        self.binaries: dict[Binary, int] = {}
        self._frames: dict[tuple[int, int, int], int] = {}

    def module(self, binary: Binary) -> int:
        return self.binaries.setdefault(binary, len(self.binaries) + 1)

    def frame(self, parent: int, module: int, address: int) -> int:
        """Numbers start at 1. Parent 0 is the root, and module 0 is code in no file."""
        return self._frames.setdefault((parent, module, address), len(self._frames) + 1)

    def sampled(self) -> list[Binary]:
        used = {module for _, module, _ in self._frames}
        return [binary for binary, number in self.binaries.items() if number in used]

    def write(self, writer: NodeWriter) -> None:
        sampled = set(self.sampled())
        writer.add_rows(
            "module",
            [
                {
                    "module": number,
                    "path": binary.path,
                    "build_id": binary.build_id,
                    "binary": binary.key() if binary in sampled else binary.build_id,
                }
                for binary, number in self.binaries.items()
            ],
        )
        frames = np.array(list(self._frames), np.int64).reshape(-1, 3)
        arrays = dict(zip(("parent", "module", "address"), frames.T, strict=True))
        arrays["frame"] = np.arange(1, len(frames) + 1)
        writer.add("frame", from_arrays(NODE_TABLES["frame"], len(frames), arrays))


class _Paths:
    """Translates one spool's stack nodes into the node's frames."""

    def __init__(self, spool: Spool, tree: CallTree) -> None:
        self._tree = tree
        self._modules = {}
        for number, record in enumerate(spool.records("MODULES", RECORDS["module_record"]), 1):
            if path := spool.text(int(record["path"])):
                build_id = record["build_id"][: record["build_id_length"]].tobytes().hex() or None
                found_ns = spool.unix_ns(int(record["found_ns"]))
                binary = Binary.seen(without_deleted(path), build_id, found_ns)
                self._modules[number] = tree.module(binary)
        self._nodes = [0]
        for frame, parent, _ in spool.records("STACKS", RECORDS["stack_node"]).tolist():
            self._nodes.append(self._frame(parent, frame) if frame else 0)

    def _frame(self, parent: int, frame: int) -> int:
        return self._tree.frame(
            self._nodes[parent] if parent < len(self._nodes) else 0,
            self._modules.get(frame >> ADDRESS_BITS, 0),
            frame & _ADDRESS_MASK,
        )

    def of(self, samples: Records) -> Ids:
        leaves, leaf_index = np.unique(samples["leaf"], return_inverse=True)
        pairs, index = np.unique(leaf_index << 32 | samples["caller"], return_inverse=True)
        distinct = zip((pairs & 0xFFFFFFFF).tolist(), leaves[pairs >> 32].tolist(), strict=True)
        return np.array([self._frame(caller, leaf) for caller, leaf in distinct], np.int64)[index]


@dataclass(frozen=True)
class _Counts:
    """A process's counters. `scale[thread, column]` turns a raw count into an estimate."""

    scale: NDArray[np.float64]
    rows: list[Row]


def _scale_counts(spool: Spool, threads: Records, process: int) -> _Counts:
    counts = threads["counts"]
    running = counts["running_ns"].astype(np.float64)
    scale = np.divide(counts["enabled_ns"], running, out=np.ones_like(running), where=running > 0)
    scale = np.clip(scale, 1, 1e6)
    cpu_ns = threads["user_ns"].astype(np.float64) + threads["system_ns"]
    rows = []
    for event, column in spool.events.items():
        row: Row = {"process": process, "event": event, "status": "unavailable"}
        if column is not None and (counted := running[:, column] > 0).any():
            # Threads that got no counter are taken to be like the others.
            covered = cpu_ns[counted].sum()
            share = covered / cpu_ns.sum() if covered else 1.0
            raw = counts["value"][:, column].astype(np.float64)
            estimate = (raw * scale[:, column]).sum() / share
            exact = share > 0.999 and scale[:, column].max() < 1.001
            row["value"] = min(round(raw.sum() if exact else estimate), _LARGEST_COUNT)
            row["status"] = "counted" if exact else "scaled"
        rows.append(row)
    return _Counts(scale, rows)


def _user_shares(threads: Records) -> NDArray[np.float64]:
    """For each thread, the part of its samples' weights that was the program's.

    A clock's period includes the delivery of the sample before: 3 % at 1 kHz in a virtual machine,
    and a third at 10 kHz. Weights are never scaled up, which would hide time that was not sampled.
    """
    user, sampled = (threads[name].astype(np.float64) for name in ("user_ns", "sampled_ns"))
    known = (sampled > user) & (user >= _ENOUGH_TICKS_NS)
    return np.divide(user, sampled, out=np.ones_like(user), where=known)


def _thread_rows(spool: Spool, threads: Records, process: int) -> list[Row]:
    sources = _SOURCES | {CONSTANTS["SOURCE_EVENT"]: next(iter(spool.events), "?")}
    return [
        {
            "process": process,
            "thread": number,
            "tid": int(thread["tid"]),
            "name": thread["name"].tobytes().partition(b"\0")[0].decode(errors="replace") or None,
            "sampled_event": sources.get(int(thread["source"])),
            "started_ns": spool.unix_ns(int(thread["started_ns"])),
            "ended_ns": spool.unix_ns(int(thread["seen_ns"])),
            "user_s": int(thread["user_ns"]) / 1e9,
            "system_s": int(thread["system_ns"]) / 1e9,
            "waiting_for_cpu_s": int(thread["waiting_ns"]) / 1e9,
        }
        for number, thread in enumerate(threads)
        if thread["tid"]
    ]


class NodeTables:
    def __init__(self, writer: NodeWriter, events: tuple[str, ...]) -> None:
        self.writer = writer
        self.tree = CallTree()
        self.events = list(events)  # count_N of a sample is that of events[N]

    def add_images(self, images: list[Image]) -> None:
        numbers = {image: number for number, image in enumerate(images)}
        for image, number in numbers.items():
            logger.info("Collecting process %d of %d", number + 1, len(images))
            row = image.row | {
                "process": number,
                "parent": image.parent and numbers.get(image.parent),
            }
            with open_spool(image.path) as spool:
                self._add_spool(spool, row)
            self.writer.add_rows("process", [row])
        self.tree.write(self.writer)

    def _add_spool(self, spool: Spool, row: Row) -> None:
        threads = spool.threads()
        counts = _scale_counts(spool, threads, row["process"])
        self.writer.add_rows("thread", _thread_rows(spool, threads, row["process"]))
        self.writer.add_rows("counter", counts.rows)
        self.events += [event for event in spool.events if event not in self.events]
        del self.events[MAX_EVENTS:]
        paths = _Paths(spool, self.tree)
        row["lost_samples"] = spool.section("SAMPLES").lost
        row["paced_s"] = 0.0
        shares = _user_shares(threads)
        for claimed in spool.samples(ROWS_PER_GROUP):
            samples = claimed.compress(
                (claimed["status"] >= CONSTANTS["STACK_COMPLETE"])
                & (claimed["status"] <= CONSTANTS["STACK_ELIDED"])
                & (claimed["thread"] < len(threads))
                & (claimed["time_ns"] >= spool.facts["started_ns"])
                & (claimed["time_ns"] < 1 << 62)
            )
            row["lost_samples"] += len(claimed) - len(samples)
            row["paced_s"] += int(samples["weight_us"].sum(dtype=np.uint64)) / 1e6
            samples["weight_us"] = np.rint(samples["weight_us"] * shares[samples["thread"]])
            if len(samples):
                self._add_samples(spool, samples, paths, counts, row)

    def _add_samples(
        self, spool: Spool, samples: Records, paths: _Paths, counts: _Counts, row: Row
    ) -> None:
        # Thread by thread, the steps between times and counts are alike, and compress well.
        if samples["thread"].any():
            samples = samples.take(np.argsort(samples["thread"].astype(np.uint16), kind="stable"))
        time_ns = samples["time_ns"].astype(np.int64) + spool.facts["epoch_ns"]
        row["ended_ns"] = max(row["ended_ns"], int(time_ns.max()))
        arrays = {
            name: samples[name].astype(np.int64)
            for name in ("thread", "status", "weight_us", "cpu")
        }
        arrays["time_us"] = time_ns // 1000
        arrays["frame"] = paths.of(samples)
        arrays["samples"] = (samples["weight_us"] > 0).astype(np.int64)
        for index, event in enumerate(self.events):
            if (column := spool.events.get(event)) is not None:
                scaled = samples["counts"][:, column] * counts.scale[samples["thread"], column]
                arrays[f"count_{index}"] = np.rint(scaled.clip(0, 1 << 44)).astype(np.int64)
        self.writer.add(
            "sample",
            from_arrays(NODE_TABLES["sample"], len(samples), arrays | {"process": row["process"]}),
        )
