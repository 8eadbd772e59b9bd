"""Turns a spool's threads and stacks into rows, for the runtime's and the observer's."""

import os

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perflow.collect.counted_events import Counts
from perflow.collect.frames import SpoolPaths
from perflow.collect.process_images import cpus_in
from perflow.collect.spool import LARGEST, Records, Spool
from perflow.collect.timed_calls import time_in_calls
from perflow.model.spool_layout import CONSTANTS, WALL_KINDS
from perflow.store.schema import Row, from_arrays
from perflow.tables.catalog import NODE_TABLES
from perflow.tables.samples import CONTENDED

_KERNEL_KINDS = ("system", "fault")
# The kernel tells user from system time by its ticks, so a briefer thread's is too rough to use.
_ENOUGH_TICKS_NS = 200_000_000
_TRIGGERS = {CONSTANTS["TRIGGER_TIMER"]: "cpu-timer", CONSTANTS["TRIGGER_TASK_CLOCK"]: "task-clock"}


def user_shares(threads: Records) -> NDArray[np.float64]:
    """For each thread, the part of its samples' weights that was the program's.

    A clock's period includes the delivery of the sample before: 3 % at 1 kHz in a virtual machine,
    and a third at 10 kHz. Weights are never scaled up, which would hide time that was not sampled.
    """
    user, sampled = (threads[name].astype(np.float64) for name in ("user_ns", "sampled_ns"))
    known = (sampled > user) & (user >= _ENOUGH_TICKS_NS)
    return np.divide(user, sampled, out=np.ones_like(user), where=known)


def thread_rows(spool: Spool, threads: Records, process: Row, *, is_whole: bool) -> list[Row]:
    """Unless `is_whole`, what the threads did up to their ends is not known."""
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


def are_whole(spool: Spool, records: Records, threads: int) -> NDArray[np.bool_]:
    """Which samples or wall totals were finished, and make sense."""
    status = records["status"]
    is_whole = (status >= CONSTANTS["STACK_COMPLETE"]) & (status <= CONSTANTS["STACK_ELIDED"])
    if "time_ns" in (records.dtype.names or ()):
        is_whole &= (records["time_ns"] >= spool.facts["started_ns"]) & (
            records["time_ns"] < 1 << 62
        )
    return np.asarray(is_whole & (records["thread"] < threads))


def sample_table(
    spool: Spool,
    samples: Records,
    paths: SpoolPaths,
    counts: Counts,
    events: list[str],
    row: Row,
    numbers: NDArray[np.int32] | None = None,
) -> pa.Table:
    """`row` is the process's. `numbers` has the threads' numbers in it, if they are others."""
    # Thread by thread, the steps between times and counts are alike, and compress well.
    if samples["thread"].any():
        samples = samples.take(np.argsort(samples["thread"].astype(np.uint16), kind="stable"))
    time_ns = samples["time_ns"].astype(np.int64) + spool.facts["epoch_ns"]
    row["ended_ns"] = max(row["ended_ns"], int(time_ns.max()))
    arrays: Row = {name: samples[name].astype(np.int32) for name in ("thread", "status", "cpu")}
    if numbers is not None:
        arrays["thread"] = numbers[samples["thread"]]
    arrays["weight_us"] = samples["weight_us"].astype(np.int64)
    arrays["time_us"] = time_ns // 1000
    arrays["frame"] = paths.of(samples)
    arrays["samples"] = (samples["weight_us"] > 0).astype(np.int64)
    for index, event in enumerate(events):
        if counted := spool.events.get(event):
            arrays[f"count_{index}"] = counts.of_samples(samples, counted)
    return from_arrays(NODE_TABLES["sample"], len(samples), arrays | {"process": row["process"]})


def wall_rows(spool: Spool, totals: Records, paths: SpoolPaths, process: int) -> list[Row]:
    """Each has its thread's number in the spool."""
    rows = []
    for total, frame in zip(totals, paths.of(totals).tolist(), strict=True):
        kind = WALL_KINDS.get(int(total["kind"]), "other")
        state = "system" if kind in _KERNEL_KINDS else CONTENDED if kind == CONTENDED else "blocked"
        until_ns = min(int(total["until_ns"]), LARGEST)
        rows.append(
            {
                "process": process,
                "thread": int(total["thread"]),
                "frame": frame if total["leaf"] else None,
                "status": int(total["status"]),
                "state": state,
                "wait": kind if state == "blocked" else None,
                "until_us": spool.unix_ns(until_ns) // 1000 if until_ns else None,
                "wall_s": min(int(total["wall_ns"]), LARGEST) / 1e9,
            }
        )
    return rows
