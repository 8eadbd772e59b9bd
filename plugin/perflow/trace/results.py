"""The results of the counts, reuse and schedule tools."""

import dataclasses
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from perflow.trace.tallies import Rows, Tallies

Result = TypeVar("Result")


@dataclass(frozen=True)
class ThreadCounts:
    pid: int
    tid: int
    instructions: int
    unique_instructions: int
    unfetched_instructions: int
    loads: int
    stores: int
    prefetches: int


@dataclass(frozen=True)
class Counts:
    threads: int
    instructions: int
    unique_instructions: int
    unfetched_instructions: int
    loads: int
    stores: int
    prefetches: int
    per_thread: list[ThreadCounts]


@dataclass(frozen=True)
class Reuse:
    """`histogram` has a row of HISTOGRAM for each distance that occurs, in order."""

    line_bytes: int
    accesses: int
    lines: int
    first_accesses: int
    mean: float | None
    median: int | None
    histogram: Rows


@dataclass(frozen=True)
class Core:
    core: int
    instructions: int
    idle: int
    switches: int
    preemptions: int
    blocks: int
    migrations: int
    balancing_waits: int
    balancing_wait_s: float


@dataclass(frozen=True)
class Schedule:
    """Where workers took whole threads, the fields that say so are None."""

    cores: int
    quantum: int | None
    max_load_imbalance: float | None
    instructions: int
    idle: int
    switches: int
    migrations: int
    balancing_waits: int
    imbalance: float | None
    peak_imbalance: float | None
    per_core: list[Core]


def pick(kind: type[Result], row: dict[str, Any], **more: Any) -> Result:
    """An instance of a dataclass, from a row that may have more."""
    dataclass_: Any = kind
    values = row | more
    return kind(**{field.name: values[field.name] for field in dataclasses.fields(dataclass_)})


def summed(rows: list[dict[str, int]]) -> dict[str, int]:
    return {name: sum(row[name] for row in rows) for name in rows[0]}


def counts_of(tallies: Tallies) -> Counts:
    return pick(
        Counts,
        summed(tallies.threads),
        threads=len(tallies.threads),
        unique_instructions=tallies.unique_instructions,
        per_thread=[pick(ThreadCounts, row) for row in tallies.threads],
    )


def reuse_of(tallies: Tallies) -> Reuse:
    histogram, distances = tallies.histogram, tallies.histogram[:, 0]
    so_far = histogram[:, 1].cumsum()
    reuses, total = int(histogram[:, 1].sum()), summed(tallies.threads)
    accesses = sum(total[name] for name in ("instructions", "loads", "stores", "prefetches"))
    return Reuse(
        tallies.settings.line_bytes,
        accesses,
        tallies.lines,
        accesses - reuses,
        float((distances * histogram[:, 1].astype(float)).sum() / reuses) if reuses else None,
        int(distances[so_far.searchsorted(np.uint64((reuses + 1) // 2))]) if reuses else None,
        histogram,
    )


def schedule_of(tallies: Tallies) -> Schedule:
    settings = tallies.settings
    cores = [
        pick(Core, row, core=number, balancing_wait_s=row["waited_ns"] / 1e9)
        for number, row in enumerate(tallies.cores)
    ]
    activities = [core.instructions + core.idle for core in cores]
    simulated = {
        "quantum": settings.quantum,
        "max_load_imbalance": settings.max_load_imbalance,
        "peak_imbalance": tallies.peak_imbalance,
    }
    return pick(
        Schedule,
        summed(tallies.cores) | (simulated if settings.on_cores else dict.fromkeys(simulated)),
        cores=len(cores),
        imbalance=max(activities) / min(activities) if min(activities) else None,
        per_core=cores,
    )
