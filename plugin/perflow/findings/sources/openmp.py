"""Threads wait for each other in one of OpenMP's parallel regions."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.symbols.names import short_name
from perflow.text import percent, plural, seconds


@dataclass(frozen=True)
class _Region:
    region_id: int
    function: str
    file: str | None
    line: int | None
    calls: int
    threads: int
    wall_s: float
    work_s: float
    barrier_s: float
    lock_s: float
    imbalance_s: float


@rule("thread_imbalance")
def thread_imbalance(run: RunTables) -> Iterator[Finding]:
    by_region = defaultdict(list)
    for row in run.rows(_Region, "parallel_regions"):
        by_region[row.region_id].append(row)
    # A thread that waits for a CPU is late at the barrier too, through no fault of its work.
    delayed_s = fmean(rank.waiting_s for rank in run.ranks)
    for rows in by_region.values():
        barrier_s = sum(row.barrier_s / row.threads for row in rows) / len(run.ranks)
        lock_s = sum(row.lock_s / row.threads for row in rows) / len(run.ranks)
        imbalance_s = sum(row.imbalance_s for row in rows) / len(run.ranks)
        if not run.is_notable(barrier_s + lock_s - 2 * delayed_s):
            continue
        row = max(rows, key=lambda row: row.wall_s)
        team_s = row.work_s + row.barrier_s + row.lock_s
        name = short_name(row.function)
        place = f" ({os.path.basename(row.file)}:{row.line})" if row.file and row.line else ""
        # The first threads through a lock then wait as long again, at the barrier, for the last.
        if lock_s > barrier_s / 2:
            cause, step = "for locks", "Shorten its critical sections, or use a reduction."
        elif imbalance_s > barrier_s / 2:
            cause, step = "for the busiest", "Try schedule(dynamic), or share its work more evenly."
        else:
            cause, step = "at barriers", "Give it larger pieces of work, and fewer barriers."
        yield Finding(
            "thread_imbalance",
            barrier_s + lock_s,
            f"Threads wait {cause} in the parallel region {name}{place}.",
            f"In {plural(row.calls, 'call')} that took {seconds(row.wall_s)}, its "
            f"{row.threads} threads worked for {percent(row.work_s, team_s)} of the time.",
            step,
            function=row.function,
            explains=("uneven_workers", "lock"),
        )


RULES = (thread_imbalance,)
