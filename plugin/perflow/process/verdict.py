"""A run's time by part, and the POP efficiencies."""

from collections import Counter, defaultdict
from dataclasses import replace
from statistics import fmean

from perflow.process.context import RunContext
from perflow.process.main_process import cpu_seconds
from perflow.process.sampled_mpi import write_calls
from perflow.process.thread_shares import ThreadShares
from perflow.process.time_breakdown import UNSAMPLED, RankTime, ThreadTime, rank_time, thread_time
from perflow.process.unsampled_walls import unsampled_walls
from perflow.store.schema import Row
from perflow.tables.verdicts import PART_COLUMNS

_CPU_TIMES = ("user_s", "system_s")


def _unlisted_times(run: RunContext) -> dict[int, ThreadTime]:
    """By rank: the CPU time of its brief processes and threads, as if one thread had had it."""
    listed: dict[int, Counter[str]] = defaultdict(Counter)
    for thread in run.facts.threads:
        listed[thread["process_id"]].update({key: thread[key] for key in _CPU_TIMES})
    seconds: dict[int, Row] = defaultdict(lambda: defaultdict(float))
    for process in run.facts.processes:
        if process["rank"] is None or process["process_id"] not in listed:
            continue
        own, total = listed[process["process_id"]], seconds[process["rank"]]
        beyond_s = cpu_seconds(process) - own.total() if process["has_runtime"] is False else 0
        for key in _CPU_TIMES:
            total[key] += process[f"brief_{key}"] or 0
            total[key] += beyond_s * process[key] / cpu_seconds(process) if beyond_s > 0 else 0
    return {rank: thread_time(row, UNSAMPLED) for rank, row in seconds.items() if any(row.values())}


def _rank_times(
    run: RunContext, rows: list[Row], shares: ThreadShares, elapsed_s: float
) -> list[RankTime]:
    walls, threads = defaultdict(list), defaultdict(list)
    for wall in (wall for rank in shares.ranks.values() for wall in rank.walls):
        walls[wall.thread].append(wall)
    for row in run.facts.threads:
        if row["rank"] is not None:
            key = row["process_id"], row["thread"]
            rank_shares = shares.ranks[row["rank"]]
            samples = rank_shares.threads.get(key, UNSAMPLED)
            kernel_share = rank_shares.kernel_shares.get(key)
            threads[row["rank"]].append(thread_time(row, samples, walls.get(key, ()), kernel_share))
    for rank, unlisted in _unlisted_times(run).items():
        threads[rank].append(unlisted)
    stolen = {step["host"]: step["stolen_share"] or 0.0 for step in run.facts.steps}
    times = []
    for row in rows:
        notes = run.ranks[row["rank"]]
        cores = max(notes.largest_team, shares.ranks[row["rank"]].sustained_threads)
        own = threads[row["rank"]]
        time = rank_time(row, own, elapsed_s, cores, notes.setup_s, stolen.get(row["host"], 0))
        times.append(replace(time, cores=cores, is_crowded=True) if notes.is_crowded else time)
    return times


def _can_be_judged(rank: RankTime, run: Row) -> bool:
    """Not a rank that the runtime never entered, or left early: it would seem to be idle."""
    return rank.is_measured or (run["kind"] == "import" and bool(rank.threads))


def _efficiencies(ranks: list[RankTime]) -> Row:
    ranks = [rank for rank in ranks if rank.threads]
    most_s = max((rank.useful_s[1] for rank in ranks), default=0.0)
    if not most_s or not all(rank.is_measured for rank in ranks):
        return {}
    mean_s = fmean([rank.useful_s[0] for rank in ranks], [rank.cores for rank in ranks])
    runtime_s = max(rank.runtime_s for rank in ranks)
    return {
        "load_balance": mean_s / most_s,
        "communication_efficiency": most_s / runtime_s,
        "parallel_efficiency": mean_s / runtime_s,
    }


def _rank_row(rank: RankTime) -> Row:
    row: Row = {"rank": rank.rank, **rank.parts, "stolen_s": rank.stolen_s or None}
    if rank.threads:
        row |= {"useful_s": rank.useful_s[0], "cores": rank.cores, "work_s": rank.work_s}
        row["runnable_threads"] = rank.runnable_threads
    return row


def write_verdict(run: RunContext, row: Row, rank_rows: list[Row], shares: ThreadShares) -> None:
    """Given the run's rows of `runs` and `ranks`. A run without times has no verdict."""
    elapsed_s = row["elapsed_s"]
    if not elapsed_s or not rank_rows or (row["kind"] == "import" and not run.facts.threads):
        return
    ranks = _rank_times(run, rank_rows, shares, elapsed_s)
    verdict = {part: fmean(rank.parts[part] for rank in ranks) for part in PART_COLUMNS}
    if stolen_s := fmean(rank.stolen_s for rank in ranks):
        verdict["stolen_s"] = stolen_s
    if row["cpus_allocated"] and all(_can_be_judged(rank, row) for rank in ranks):
        used_s = sum(map(cpu_seconds, run.facts.processes)) + (row["brief_cpu_s"] or 0)
        used_s *= 1 + max(step["stolen_share"] or 0 for step in run.facts.steps)
        verdict["unused_cores"] = max(0.0, 1 - used_s / row["cpus_allocated"] / elapsed_s)
    run.out.add_rows("verdicts", [verdict | {"elapsed_s": elapsed_s} | _efficiencies(ranks)])
    run.out.add_rows("rank_verdicts", map(_rank_row, ranks))
    walls = (wall for rank in ranks for wall in unsampled_walls(rank, shares.ranks[rank.rank]))
    run.out.add_rows("path_walls", walls)
    write_calls(run, shares, ranks)
