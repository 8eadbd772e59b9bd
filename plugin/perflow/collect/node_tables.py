"""Turns a node's spool files into the tables of its node file, one file at a time."""

import logging
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perflow.collect.binaries import BinaryArchiver
from perflow.collect.context import Collector, ProcessSpool
from perflow.collect.footprint import footprint_table
from perflow.collect.frames import FrameTable, SpoolPaths
from perflow.collect.probe_catalog import Probes
from perflow.collect.process_images import Image, cpus_in
from perflow.collect.spool import LARGEST, Records, Spool, open_spool
from perflow.collect.timed_calls import time_in_calls
from perflow.model.spool_layout import CONSTANTS
from perflow.sources import source_modules
from perflow.store.nodefile import ROWS_PER_GROUP, NodeWriter
from perflow.store.schema import Row, from_arrays
from perflow.tables.catalog import NODE_TABLES
from perflow.tables.samples import MAX_EVENTS

logger = logging.getLogger(__name__)

# The kernel tells user from system time by its ticks, so a briefer thread's is too rough to use.
_ENOUGH_TICKS_NS = 200_000_000
_TRIGGERS = {CONSTANTS["TRIGGER_TIMER"]: "cpu-timer", CONSTANTS["TRIGGER_TASK_CLOCK"]: "task-clock"}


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
            row["value"] = min(round(raw.sum() if exact else estimate), LARGEST)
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


def _thread_rows(spool: Spool, threads: Records, process: Row, *, is_whole: bool) -> list[Row]:
    """Where the runtime stepped aside, what its threads did afterwards is not known."""
    in_calls = time_in_calls(spool, threads, process["ended_ns"])
    triggers = _TRIGGERS | {CONSTANTS["TRIGGER_EVENT"]: next(iter(spool.events), "?")}
    return [
        {
            "process": process["process"],
            "thread": number,
            "tid": int(thread["tid"]),
            "name": os.fsdecode(thread["name"].tobytes().partition(b"\0")[0]) or None,
            "sampled_event": triggers.get(int(thread["trigger"])),
            "started_ns": spool.unix_ns(int(thread["started_ns"])),
            "ended_ns": spool.unix_ns(int(thread["seen_ns"])),
            "user_s": int(thread["user_ns"]) / 1e9,
            "system_s": int(thread["system_ns"]) / 1e9,
            "waiting_for_cpu_s": int(thread["waiting_ns"]) / 1e9 if is_whole else None,
            "cpus": cpus_in(thread["cpus"]),
        }
        | in_calls.get(number, {})
        for number, thread in enumerate(threads)
        if thread["tid"]
    ]


def _rank_order(image: Image) -> int:
    return -1 if image.row["rank"] is None else int(image.row["rank"])


class NodeTables:
    def __init__(
        self, writer: NodeWriter, events: tuple[str, ...], archiver: BinaryArchiver
    ) -> None:
        self.writer = writer
        self._archiver = archiver
        self.tree = FrameTable()
        self._sources: list[Collector] = [
            module.COLLECTOR(writer) for module in source_modules("collect").values()
        ]
        self.events = list(events)  # count_N of a sample is that of events[N]

    def add_images(self, images: list[Image]) -> None:
        numbers = {image: number for number, image in enumerate(images)}
        rows = [
            image.row | {"process": number, "parent": image.parent and numbers.get(image.parent)}
            for image, number in numbers.items()
        ]
        # A rank's samples stay together, so that a reader need hold only one rank's.
        for done, image in enumerate(sorted(images, key=_rank_order), 1):
            logger.info("Collecting process %d of %d", done, len(images))
            with open_spool(image.path) as spool:
                self._add_spool(spool, rows[numbers[image]], image)
            self._archiver.offer(self.tree.sampled())
        self.writer.add_rows("process", rows)
        for source in self._sources:
            source.finish()
        self.tree.write(self.writer)

    def _add_spool(self, spool: Spool, row: Row, image: Image) -> None:
        threads = spool.threads()
        counts = _scale_counts(spool, threads, row["process"])
        self.writer.add_rows("counter", counts.rows)
        self.events += [event for event in spool.events if event not in self.events]
        del self.events[MAX_EVENTS:]
        paths, probes = SpoolPaths(spool, self.tree), Probes(spool)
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
                probes.add_samples(samples)
                self._add_samples(spool, samples, paths, counts, row)
        is_whole = not image.omissions
        self.writer.add_rows("thread", _thread_rows(spool, threads, row, is_whole=is_whole))
        if spool.section("FOOTPRINT").count:
            self.writer.add("footprint", footprint_table(spool, row["process"]))
        process = ProcessSpool(spool, row, image.launch, paths, probes)
        for source in self._sources:
            source.add_process(process)
            row["lost_records"] += sum(spool.section(name).lost for name in source.SECTIONS)

    def _add_samples(
        self, spool: Spool, samples: Records, paths: SpoolPaths, counts: _Counts, row: Row
    ) -> None:
        # Thread by thread, the steps between times and counts are alike, and compress well.
        if samples["thread"].any():
            samples = samples.take(np.argsort(samples["thread"].astype(np.uint16), kind="stable"))
        time_ns = samples["time_ns"].astype(np.int64) + spool.facts["epoch_ns"]
        row["ended_ns"] = max(row["ended_ns"], int(time_ns.max()))
        arrays: Row = {name: samples[name].astype(np.int32) for name in ("thread", "status", "cpu")}
        arrays["weight_us"] = samples["weight_us"].astype(np.int64)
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
