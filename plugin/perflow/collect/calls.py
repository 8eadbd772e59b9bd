"""From one spool: each thread's time in timed calls, its files, parallel regions and pauses."""

import os
from collections import defaultdict

import numpy as np
import pyarrow as pa

from perflow.collect.frames import SpoolPaths
from perflow.collect.layout import CONSTANTS, names_of
from perflow.collect.spool import Records, Spool
from perflow.store.schema import NODE_TABLES, Row, from_arrays

OTHER_FILES = "[other files]"

# Far above any true count, and low enough to be summed.
LARGEST = 1 << 56

_STATES = {number: name for number, name in names_of("STATE_").items() if name != "outside"}
_FILE_CALLS = names_of("FILE_")


def open_call_s(spool: Spool, activity: Records, ended_ns: int) -> float:
    """How long the call had lasted that a thread was still in when its process ended."""
    return max(0, ended_ns - spool.unix_ns(spool.instant(int(activity["edge_ticks"])))) / 1e9


def time_in_calls(spool: Spool, records: Records, ended_ns: int) -> dict[int, Row]:
    """Columns of `thread`, for each thread that made a timed call."""
    threads: dict[int, Row] = defaultdict(lambda: defaultdict(float))
    for activity in spool.table("activity"):
        number = int(activity["thread"])
        row = threads[number]
        for state, name in _STATES.items():
            row[f"{name}_s"] += int(activity["ticks"][state]) * spool.tick_s
            row[f"{name}_off_cpu_s"] += int(activity["off_cpu_ns"][state]) / 1e9
            row[f"{name}_waiting_s"] += int(activity["waiting_ns"][state]) / 1e9
            if activity["state"] == state:
                # The waiting for a CPU that no finished stretch has claimed was in this call.
                open_s = open_call_s(spool, activity, ended_ns)
                waited_ns = float(records["waiting_ns"][number : number + 1].sum())
                waited_s = (waited_ns - float(activity["waiting_ns"].sum())) / 1e9
                row[f"{name}_s"] += open_s
                for part in ("off_cpu_s", "waiting_s"):
                    row[f"{name}_{part}"] += min(open_s, max(0.0, waited_s))
    return threads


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


def file_rows(spool: Spool, process: int) -> list[Row]:
    return [
        _file_row(spool, record) | {"process": process}
        for record in spool.table("file")
        if record["calls"].any()
    ]


def parallel_rows(spool: Spool, paths: SpoolPaths, process: int) -> list[Row]:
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


def pause_table(spool: Spool, paths: SpoolPaths, process: int) -> pa.Table:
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
