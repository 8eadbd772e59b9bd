"""Turns a node's spool files into the tables of its node file, one process at a time."""

import logging

import numpy as np

from perflow.collect.binaries import BinaryArchiver, Copies
from perflow.collect.context import Collector, ProcessSpool
from perflow.collect.counted_events import scale_counts
from perflow.collect.footprint import footprint_table
from perflow.collect.frames import FrameTable, SpoolPaths
from perflow.collect.observation import Observation
from perflow.collect.observed_tables import ObservedTables
from perflow.collect.probe_catalog import Probes
from perflow.collect.process_images import Image
from perflow.collect.spool import Spool, open_spool
from perflow.collect.spool_rows import (
    are_whole,
    sample_table,
    thread_rows,
    user_shares,
    wall_rows,
)
from perflow.collect.timed_calls import OPEN_CALL
from perflow.sources import source_modules
from perflow.store.nodefile import ROWS_PER_GROUP, NodeWriter
from perflow.store.schema import Row
from perflow.tables.samples import MAX_EVENTS

logger = logging.getLogger(__name__)


def _rank_order(image: Image) -> tuple[int, int]:
    return image.row.get("spawned", -1), -1 if image.row["rank"] is None else image.row["rank"]


class NodeTables:
    def __init__(
        self,
        writer: NodeWriter,
        events: tuple[str, ...],
        archiver: BinaryArchiver,
        observation: Observation | None,
        ended_ns: int | None,
        spools: int,
    ) -> None:
        self.writer = writer
        self._archiver = archiver
        self.tree = FrameTable(
            observation.copies if observation else Copies(), spools + bool(observation)
        )
        self._observed = observation and ObservedTables(observation, writer, self.tree, ended_ns)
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
            row, threads = rows[numbers[image]], []
            row |= {"lost_samples": 0, "paced_s": 0.0}
            if image.path:
                with open_spool(image.path) as spool:
                    threads = self._add_spool(spool, row, image)
            if image.observed and self._observed:
                self._observed.add_process(image, row, threads, self.events)
            for thread in threads:
                thread.pop(OPEN_CALL, None)
            self.writer.add_rows("thread", threads)
            self._archiver.offer(self.tree.sampled())
        self.writer.add_rows("process", rows)
        for source in self._sources:
            source.finish()
        self.tree.write(self.writer, self._archiver)

    def _add_spool(self, spool: Spool, row: Row, image: Image) -> list[Row]:
        """Returns the rows of its threads."""
        threads = spool.threads()
        counts = scale_counts(spool, threads, row["process"])
        self.writer.add_rows("counter", counts.rows)
        self.events += [event for event in spool.events if event not in self.events]
        del self.events[MAX_EVENTS:]
        paths, probes = SpoolPaths(spool, self.tree), Probes(spool)
        row["lost_samples"] = spool.section("SAMPLES").lost
        shares = user_shares(threads)
        for claimed in spool.samples(ROWS_PER_GROUP):
            samples = claimed.compress(are_whole(spool, claimed, len(threads)))
            row["lost_samples"] += len(claimed) - len(samples)
            row["paced_s"] += int(samples["weight_us"].sum(dtype=np.uint64)) / 1e6
            samples["weight_us"] = np.rint(samples["weight_us"] * shares[samples["thread"]])
            if len(samples):
                probes.add_samples(samples)
                table = sample_table(spool, samples, paths, counts, self.events, row)
                self.writer.add("sample", table)
        if spool.section("WALL").count:
            totals = spool.table("wall")
            totals = totals.compress(are_whole(spool, totals, len(threads)))
            self.writer.add_rows("wall", wall_rows(spool, totals, paths, row["process"]))
        if spool.section("FOOTPRINT").count:
            self.writer.add("footprint", footprint_table(spool, row["process"]))
        process = ProcessSpool(spool, row, image.launch, paths, probes)
        for source in self._sources:
            source.add_process(process)
            row["lost_records"] += sum(spool.section(name).lost for name in source.SECTIONS)
        # Where the runtime stepped aside, only the observer can know what came afterwards.
        return thread_rows(spool, threads, row, is_whole=not image.omissions)
