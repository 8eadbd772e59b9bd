"""Threads wait for each other while some of them run: asleep at a lock, or spinning."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from perflow.findings.places import TimedPath, blamed_function, in_function, main_call, total_s
from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.model.busiest import representatives
from perflow.model.categories import has_idle_threads, is_lock_call, is_openmp_runtime
from perflow.text import plural, seconds

_SHARE = 0.2
_WAITS = """SELECT run_id, rank, sum(wall_s) AS waited_s,
        count(DISTINCT (process_id, thread)) AS waiters
    FROM lock_waits GROUP BY ALL"""
_WAITING_PATHS = """SELECT frames, modules, sum(wall_s) AS seconds FROM lock_waits
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) GROUP BY ALL ORDER BY ALL"""
_TOTALS = """SELECT run_id, avg(spin_s) AS spin_s, avg(system_s) AS system_s FROM rank_verdicts
    GROUP BY ALL"""
_RUNNING_PATHS = """SELECT frames, modules, category,
        sum(wall_s) / len($ranks::INTEGER[]) AS seconds
    FROM wall_stacks
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) AND state != 'blocked'
        AND category != 'mpi'
    GROUP BY frames, modules, category ORDER BY ALL"""


@dataclass(frozen=True)
class _Waits:
    rank: int
    waited_s: float
    waiters: int


@dataclass(frozen=True)
class _Totals:
    spin_s: float
    system_s: float


@dataclass(frozen=True)
class _RunningPath(TimedPath):
    category: str

    @property
    def is_inside_parallel_region(self) -> bool:
        """It waits in an OpenMP runtime for a construct of the region's, and is not idle."""
        turns = groupby(is_openmp_runtime(module) for module in self.modules)
        return sum(is_runtime for is_runtime, _ in turns) > 1


def _lost_asleep_s(run: RunTables, waits: list[_Waits]) -> float:
    """By a mean rank. Waiting costs nothing where the waiters would have had no CPU anyway."""
    cpus = run.row.cpus_allocated or sum(host.cpus_online or 1 for host in run.hosts.values())
    lost_s = 0.0
    for each in waits:
        threads = max(2, each.waiters)
        usable = max(1, min(threads, cpus / len(run.ranks)))
        running = max(1, threads - each.waited_s / run.runtime_s)
        lost_s += min(each.waited_s / threads, run.runtime_s * max(0, 1 - running / usable))
    return lost_s / len(run.ranks)


def _contention(run: RunTables, ranks: list[int], taking: list[_RunningPath]) -> Iterator[Finding]:
    waits = run.rows(_Waits, _WAITS)
    cost_s = min(run.runtime_s, _lost_asleep_s(run, waits) + total_s(taking))
    if not run.is_large(cost_s, _SHARE) or not (waits or run.cores > len(run.ranks)):
        return
    paths = [*run.query(TimedPath, _WAITING_PATHS, ranks=ranks), *taking]
    function = blamed_function(paths)
    waiters, waited_s = sum(each.waiters for each in waits), sum(each.waited_s for each in waits)
    yield Finding(
        "lock",
        cost_s,
        f"Threads take turns at a lock{in_function(function)}.",
        (
            f"{plural(waiters, 'thread')} slept there for {seconds(waited_s)} in all. "
            if waits
            else ""
        )
        + f"On a CPU, {main_call(paths, is_lock_call)} and the like took "
        f"{run.share(total_s(taking))}.",
        "Hold it for less of the work, or give each thread its own data and merge them at the end. "
        "Until then, more threads will not help.",
        function=function,
        explains=("idle_cores", "system", "uneven_workers", "serial_phase"),
    )


def _spinning(run: RunTables, paths: list[_RunningPath]) -> Iterator[Finding]:
    if run.is_large(cost_s := total_s(paths), _SHARE):
        function = blamed_function(paths)
        yield Finding(
            "spinning",
            cost_s,
            f"It waits in a busy loop{in_function(function)}, for {run.share(cost_s)}.",
            "That keeps a CPU busy, and does no work.",
            "See what it waits for. If that is another thread, share their work more evenly or use "
            "fewer of them.",
            function=function,
        )


@rule("lock", "spinning")
def waiting_for_threads(run: RunTables) -> Iterator[Finding]:
    (totals,) = run.rows(_Totals, _TOTALS)
    has_waits = bool(run.rows(_Waits, _WAITS))
    if not has_waits and not run.is_large(totals.spin_s + totals.system_s, _SHARE):
        return
    ranks = representatives([rank.rank for rank in run.ranks])
    paths = run.query(_RunningPath, _RUNNING_PATHS, ranks=ranks)
    yield from _contention(run, ranks, [path for path in paths if path.first_frame(is_lock_call)])
    loops = [
        path
        for path in paths
        if path.category == "spin" and not path.first_frame(is_lock_call)
        # Their idle threads spin by design, and other rules say why they are idle.
        if not has_idle_threads(path.innermost_library)
        or (path.is_inside_parallel_region and run.row.method == "nopreload")
    ]
    yield from _spinning(run, loops)


RULES = (waiting_for_threads,)
