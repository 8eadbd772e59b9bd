"""Counts a process's samples on each CPU."""

from collections import Counter

from perflow.collect.context import Collector, ProcessSpool


class ExampleCollector(Collector):
    SECTIONS = ("VISIT",)

    def add_process(self, process: ProcessSpool) -> None:
        visits = process.spool.table("visit")
        counts = Counter(visits["cpu"][visits["is_written"] == 1].tolist())
        rows = [
            {"process": process.number, "cpu": cpu, "samples": samples, "note": "private"}
            for cpu, samples in counts.items()
        ]
        self.out.add_rows("visit", rows)


COLLECTOR = ExampleCollector
