"""A run's time by part, and the POP efficiencies."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from perflow.process.context import RunContext
from perflow.process.main_process import cpu_seconds
from perflow.process.thread_shares import RankShares, ThreadShares
from perflow.process.time_breakdown import UNSAMPLED, RankTime, rank_time, thread_time
from perflow.store.schema import Row
from perflow.tables.verdicts import PART_COLUMNS


def _rank_times(
    run: RunContext, rows: list[Row], shares: ThreadShares, elapsed_s: float
) -> list[RankTime]:
    threads = defaultdict(list)
    for row in run.facts.threads:
        if row["rank"] is not None:
            samples = shares.ranks[row["rank"]].threads.get((row["process_id"], row["thread"]))
            threads[row["rank"]].append(thread_time(row, samples or UNSAMPLED))
    times = []
    for row in rows:
        notes = run.ranks[row["rank"]]
        cores = max(notes.largest_team, shares.ranks[row["rank"]].sustained_threads)
        times.append(rank_time(row, threads[row["rank"]], elapsed_s, cores, notes.setup_s))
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
    row: Row = {"rank": rank.rank, **rank.parts}
    if rank.threads:
        row |= {"useful_s": rank.useful_s[0], "cores": rank.cores, "work_s": rank.work_s}
        row["runnable_threads"] = rank.runnable_threads
    return row


def _unsampled_walls(rank: RankTime, shares: RankShares) -> Iterator[Row]:
    """The rows of path_walls for a rank's time asleep and in the kernel.

    A pause is a long call, in which its thread slept or ran in the kernel. Pauses take the rank's
    time asleep first, and what they leave of either state has no call path.
    """
    paused_s = sum(shares.pauses.values())
    unplaced_s = paused_s
    for state, state_s in (("blocked", rank.asleep_s), ("system", rank.kernel_s)):
        placed_s = min(unplaced_s, state_s)
        unplaced_s -= placed_s
        row = {"rank": rank.rank, "state": state}
        for (path_id, call), pause_s in shares.pauses.items() if placed_s else ():
            wall_s, wait = pause_s * placed_s / paused_s, call if state == "blocked" else None
            yield row | {"path_id": path_id, "wait": wait, "wall_s": wall_s, "work_s": wall_s}
        if state_s > placed_s:
            yield row | {"wall_s": state_s - placed_s}


def write_verdict(run: RunContext, row: Row, rank_rows: list[Row], shares: ThreadShares) -> None:
    """Given the run's rows of `runs` and `ranks`. A run without times has no verdict."""
    elapsed_s = row["elapsed_s"]
    if not elapsed_s or not rank_rows or (row["kind"] == "import" and not run.facts.threads):
        return
    ranks = _rank_times(run, rank_rows, shares, elapsed_s)
    verdict = {part: fmean(rank.parts[part] for rank in ranks) for part in PART_COLUMNS}
    if row["cpus_allocated"] and all(_can_be_judged(rank, row) for rank in ranks):
        used_s = sum(map(cpu_seconds, run.facts.processes))
        verdict["unused_cores"] = max(0.0, 1 - used_s / row["cpus_allocated"] / elapsed_s)
    run.out.add_rows("verdicts", [verdict | {"elapsed_s": elapsed_s} | _efficiencies(ranks)])
    run.out.add_rows("rank_verdicts", map(_rank_row, ranks))
    walls = (wall for rank in ranks for wall in _unsampled_walls(rank, shares.ranks[rank.rank]))
    run.out.add_rows("path_walls", walls)
