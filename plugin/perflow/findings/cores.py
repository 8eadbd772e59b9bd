"""The job does not fit its cores: it leaves them idle, crowds them, or shares them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import NotRecordedError, Rank, RunTables
from perflow.text import format_cpus, parse_cpus, percent, plural, seconds

_BRIEF_RUN_S = 0.5
_NOTABLY_IDLE = 0.2
# Beside its rank's busiest, a thread with less than this is a helper.
_HELPER = 0.05
_THREADS = """SELECT rank, cpu_binding,
        user_s + system_s + coalesce(waiting_for_cpu_s, 0) AS wanted_s
    FROM threads WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank)"""
# How long the run itself kept some CPUs of a node full, and how long its threads there waited.
_BURSTS = """SELECT
    (SELECT coalesce(sum(interval_s), 0) FROM node_usage
        WHERE run_id = $run AND host = $host AND cpu_s >= 0.9 * $cpus * interval_s) AS full_s,
    coalesce(sum(waiting_for_cpu_s), 0) AS waited_s,
    coalesce(list(ran_s ORDER BY ran_s DESC) FILTER (waiting_for_cpu_s >= 0.05 * most_s), [])
        AS waiters_s
    FROM (SELECT waiting_for_cpu_s, max(waiting_for_cpu_s) OVER () AS most_s,
            coalesce(user_s + system_s, 0) AS ran_s
        FROM threads WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank))"""


@dataclass(frozen=True)
class _Thread:
    rank: int
    cpu_binding: str | None
    wanted_s: float  # on a CPU, or waiting for one


@dataclass(frozen=True)
class _Bursts:
    full_s: float
    waited_s: float
    waiters_s: list[float]  # the CPU time of each thread that waited, the most first


@rule("idle_cores")
def idle_cores(run: RunTables) -> Iterator[Finding]:
    job = run.row
    if job.launched_others is None:
        raise NotRecordedError
    allocated = job.job_cpus if job.step_id == "batch" else job.cpus_allocated
    # Without Slurm nothing is allocated, and what a script's own steps use is in their runs.
    if job.job_id is None or job.launched_others or len(run.ranks) < job.ranks:
        return
    if not allocated or job.elapsed_s < _BRIEF_RUN_S:
        return
    # One thread to a core is sound, though Slurm counts each of its hardware threads.
    cores = allocated // max(host.threads_per_core or 1 for host in run.hosts.values())
    used = run.cores
    if cores - used >= max(1, _NOTABLY_IDLE * cores):
        yield Finding(
            "idle_cores",
            job.elapsed_s * (cores - used) / cores,
            f"{cores - used} of {cores} allocated cores were idle.",
            f"It held {plural(allocated, 'CPU')}, and seldom had more than "
            f"{plural(used, 'thread')} running at once.",
            "Ask for fewer CPUs, or use them: more tasks with srun, or more threads, as with "
            "OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK.",
        )


def _most_crowded(run: RunTables, ranks: list[Rank]) -> tuple[frozenset[int], int]:
    """The set of CPUs with the most busy threads confined to each, and the number of those."""
    threads = defaultdict(list)
    for thread in run.query(_Thread, _THREADS, ranks=[rank.rank for rank in ranks]):
        threads[thread.rank].append(thread)
    masks: list[Counter[frozenset[int]]] = []
    for rank in ranks:
        least_s = _HELPER * max(thread.wanted_s for thread in threads[rank.rank])
        busy = [thread for thread in threads[rank.rank] if thread.wanted_s >= least_s]
        masks.append(Counter(parse_cpus(each.cpu_binding) for each in busy if each.cpu_binding))
    demands = {
        cpus: sum(
            min(
                rank.runnable_threads,
                sum(count for mask, count in own.items() if mask <= cpus),
            )
            for rank, own in zip(ranks, masks, strict=True)
        )
        for cpus in {cpus for own in masks for cpus in own}
    }
    return max(demands.items(), key=lambda pair: pair[1] / len(pair[0]), default=(frozenset(), 0))


def _crowd_in_bursts(run: RunTables, ranks: list[Rank], cpus: int) -> tuple[int, float]:
    """The threads that wanted a CPU together, if the run's own bursts explain their waiting, and
    the seconds that a CPU for each would have saved.

    A mean over the whole run hides a phase in which it had more threads than CPUs.
    """
    where = {"host": ranks[0].host, "cpus": cpus, "ranks": [rank.rank for rank in ranks]}
    (bursts,) = run.query(_Bursts, _BURSTS, **where)
    waiters = len(bursts.waiters_s)
    if not bursts.full_s or bursts.full_s * (waiters - cpus) < bursts.waited_s / 2:
        return 0, 0
    # A helper may wait too, but it runs too little to have held up the others.
    if sum(bursts.waiters_s[cpus:]) * waiters / cpus < bursts.waited_s / 8:
        return 0, 0
    crowd = min(waiters, cpus + math.ceil(bursts.waited_s / bursts.full_s))
    return crowd, bursts.waited_s / crowd


@rule("interference", "bad_binding", "oversubscription")
def contention(run: RunTables) -> Iterator[Finding]:
    worst = max(run.ranks, key=lambda rank: rank.waiting_s)
    if not run.is_notable(worst.waiting_s):
        return
    # A rank that waits for a CPU only to go on waiting for a message has lost nothing.
    cost_s = min(worst.waiting_s, run.runtime_s - run.most_work_s)
    neighbours = [rank for rank in run.ranks if rank.host == worst.host]
    cpus, crowd = _most_crowded(run, neighbours)
    if crowd <= len(cpus):
        in_bursts, lost_s = _crowd_in_bursts(run, neighbours, len(cpus))
        crowd = max(crowd, in_bursts)
        if len(neighbours) == 1:  # with several ranks, the bursts' waiting may be for messages too
            cost_s = max(cost_s, lost_s)
    if not run.is_notable(cost_s):
        return
    victims = [rank.rank for rank in run.ranks if rank.waiting_s >= worst.waiting_s / 2]
    share = percent(worst.waiting_s, run.row.elapsed_s)
    elsewhere = set(victims) - {rank.rank for rank in neighbours}
    evidence = (
        f"The threads of {run.name_ranks(set(victims) - elsewhere)} waited for a CPU for up to "
        f"{seconds(worst.waiting_s)}, {share} of the run."
    )
    remark = f" Outside that node, {run.name_ranks(elsewhere)} waited too." if elsewhere else ""
    where = f"{'CPUs' if len(cpus) > 1 else 'CPU'} {format_cpus(cpus)} of {worst.host}"
    if crowd <= len(cpus):
        yield Finding(
            "interference",
            cost_s,
            f"Something else was running on {where}.",
            f"{evidence} The run had only {plural(crowd, 'busy thread')} there.{remark}",
            "Look for other processes there, and for a limit on CPU time. Under Slurm, try "
            "--exclusive.",
            victims,
        )
        return
    online = run.hosts[worst.host].cpus_online or len(cpus)
    allocated = (run.row.cpus_allocated or 0) // run.row.nodes
    capacity = min(online, run.hosts[worst.host].cpus_allocated or allocated or online)
    threads = max(crowd, sum(rank.runnable_threads for rank in neighbours))
    if len(cpus) < capacity and threads <= capacity:
        yield Finding(
            "bad_binding",
            cost_s,
            f"{crowd} busy threads are bound to {where}, while others are free.",
            f"{evidence} The run could have used {plural(capacity, 'CPU')} there.{remark}",
            "Give each thread a core: check --cpus-per-task and --cpu-bind, mpirun's --bind-to, "
            "OMP_PLACES and any taskset.",
            victims,
        )
    else:
        yield Finding(
            "oversubscription",
            cost_s,
            f"{crowd} busy threads share {plural(len(cpus), 'CPU')} on {worst.host}.",
            evidence + remark,
            f"Run fewer {run.noun}s or threads (OMP_NUM_THREADS, OPENBLAS_NUM_THREADS), or ask "
            "for more CPUs.",
            victims,
        )


RULES = (idle_cores, contention)
