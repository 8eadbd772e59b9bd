"""Collects each thread's part in each of OpenMP's parallel regions."""

from perflow.collect.context import Collector, ProcessSpool
from perflow.collect.frames import SpoolPaths
from perflow.collect.spool import LARGEST, Spool
from perflow.store.schema import Row


def _parallel_rows(spool: Spool, paths: SpoolPaths, process: int) -> list[Row]:
    return [
        {
            "process": process,
            "thread": int(record["thread"]) if record["thread"] < 1 << 31 else None,
            "frame": paths.frame(0, int(record["frame"])),
            "largest_team": min(int(record["largest_team"]), 1 << 20),
            **{name: min(int(record[name]), LARGEST) for name in ("calls", "led")},
            **{
                f"{name}_s": int(record[f"{name}_ticks"]) * spool.tick_s
                for name in ("work", "lock", "wall", "team")
            },
        }
        for record in spool.table("parallel")
        if record["frame"] and record["calls"]
    ]


class OpenMpCollector(Collector):
    SECTIONS = ("PARALLEL",)

    def add_process(self, process: ProcessSpool) -> None:
        self.out.add_rows("parallel", _parallel_rows(process.spool, process.paths, process.number))


COLLECTOR = OpenMpCollector
