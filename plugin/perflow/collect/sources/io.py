"""Collects a process's calls on each file, and the long calls in which its threads paused."""

import os

import numpy as np
import pyarrow as pa

from perflow.collect.context import Collector, ProcessSpool
from perflow.collect.frames import SpoolPaths
from perflow.collect.spool import LARGEST, Records, Spool
from perflow.model.spool_layout import CONSTANTS, names_of
from perflow.store.schema import Row, from_arrays
from perflow.tables.catalog import NODE_TABLES

OTHER_FILES = "[other files]"

_FILE_CALLS = names_of("FILE_")


def _file_row(spool: Spool, record: Records) -> Row:
    calls = {name: min(int(record["calls"][kind]), LARGEST) for kind, name in _FILE_CALLS.items()}
    spent = {name: int(record["ticks"][kind]) * spool.tick_s for kind, name in _FILE_CALLS.items()}
    read, written = record["bytes"].clip(0, LARGEST).tolist()
    read_sizes, write_sizes = record["sizes"].clip(0, LARGEST).reshape(2, -1).tolist()
    path = spool.text(int(record["path"]))
    return {
        "path": os.path.normpath(path.removesuffix(" (deleted)")) if path else OTHER_FILES,
        "interface": "stdio" if record["is_stdio"] else "posix",
        **{f"{name}s": count for name, count in calls.items()},
        **{f"{name}_s": spent.pop(name) for name in ("read", "write", "sync")},
        "metadata_s": sum(spent.values()),
        "bytes_read": read,
        "bytes_written": written,
        "read_sizes": read_sizes,
        "write_sizes": write_sizes,
    }


def _pause_table(spool: Spool, paths: SpoolPaths, process: int) -> pa.Table:
    pauses = spool.table("pause")
    pauses = pauses.compress(
        (pauses["status"] >= CONSTANTS["STACK_COMPLETE"])
        & (pauses["status"] <= CONSTANTS["STACK_ELIDED"])
        & (pauses["began_ns"] >= spool.facts["started_ns"])
        & (pauses["began_ns"] < pauses["ended_ns"])
        & (pauses["ended_ns"] < 1 << 62)
    )
    arrays: Row = {name: pauses[name].astype(np.int64) for name in ("thread", "status")}
    for name in ("began_ns", "ended_ns"):
        arrays[name] = pauses[name].astype(np.int64) + spool.facts["epoch_ns"]
    arrays["frame"] = paths.of(pauses)
    return from_arrays(NODE_TABLES["pause"], len(pauses), arrays | {"process": process})


class IoCollector(Collector):
    SECTIONS = ("FILE", "PAUSE")

    def add_process(self, process: ProcessSpool) -> None:
        spool = process.spool
        used = (record for record in spool.table("file") if record["calls"].any())
        self.out.add_rows("file", [_file_row(spool, r) | {"process": process.number} for r in used])
        if spool.section("PAUSE").count:
            self.out.add("pause", _pause_table(spool, process.paths, process.number))


COLLECTOR = IoCollector
