"""Some ranks or threads have more to do, or do it more slowly, and the others wait."""

import os
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from perflow.process.findings.code import by_leaf, deepest_holder, mean_by_path
from perflow.process.findings.picture import Finding, Picture
from perflow.process.split import RankTime
from perflow.symbols.names import short_name
from perflow.text import name_ranks, percent, plural, seconds

# Of many ranks, this many on each side are compared by function.
_COMPARED = 64
_LARGE_FUNCTION = 0.1


def _work_by_path(picture: Picture, ranks: list[RankTime]) -> dict[int, float]:
    chosen = ranks[:: -(-len(ranks) // _COMPARED)]
    return mean_by_path([picture.moments.ranks[rank.rank].work for rank in chosen])


def _instructions(picture: Picture, ranks: list[RankTime]) -> float:
    return fmean(picture.compute_instructions.get(rank.rank, 0) for rank in ranks)


def _slow_node(picture: Picture, slow: list[RankTime], rest: list[RankTime]) -> str | None:
    """The evidence that the slow ranks' nodes are at fault, and not their share of the work."""
    hosts = {rank.host for rank in slow}
    if hosts & {rank.host for rank in rest} or 2 * len(hosts) > len(picture.hosts):
        return None
    ratio = fmean(rank.work_s for rank in slow) / max(1e-9, fmean(rank.work_s for rank in rest))
    enough = 1 + 0.4 * (ratio - 1)
    if theirs := _instructions(picture, rest):
        more = _instructions(picture, slow) / theirs
        return f"They ran {more:.2f} times the instructions." if more < enough else None
    ours, usual = (by_leaf(picture.paths, _work_by_path(picture, side)) for side in (slow, rest))
    large = [
        name
        for name in ours.keys() | usual.keys()
        if ours[name] > _LARGE_FUNCTION * sum(ours.values())
        or usual[name] > _LARGE_FUNCTION * sum(usual.values())
    ]
    if not large or not all(enough * usual[n] <= ours[n] <= 2 * ratio * usual[n] for n in large):
        return None
    if len(large) > 1:
        return f"All {len(large)} of the largest functions are slower there alike."
    return "Without a count of instructions, more work there looks the same." if slow[1:] else None


def imbalance(picture: Picture) -> Iterator[Finding]:
    most_s, mean_s = max(picture.work_s.values()), fmean(picture.work_s.values())
    cost_s = most_s - mean_s
    if not picture.is_notable(cost_s):
        return
    middle_s = (most_s + mean_s) / 2
    slow = [rank for rank in picture.ranks if picture.work_s[rank.rank] >= middle_s]
    rest = [rank for rank in picture.ranks if picture.work_s[rank.rank] < middle_s]
    slow_s, rest_s = (fmean(picture.work_s[rank.rank] for rank in side) for side in (slow, rest))
    numbers = [rank.rank for rank in slow]
    who = name_ranks(numbers)
    others = name_ranks(rank.rank for rank in rest)
    evidence = (
        f"Outside MPI, {who} took {seconds(slow_s)}{' each' * (len(slow) > 1)}, and "
        f"{others} {seconds(rest_s)}{' on average' * (len(rest) > 1)}."
    )
    if proof := _slow_node(picture, slow, rest):
        hosts = ",".join(sorted({rank.host for rank in slow}))
        yield Finding(
            "slow_node",
            cost_s,
            f"Node {hosts} is slow: its ranks take {slow_s / rest_s:.1f} times as long.",
            f"{evidence} {proof}",
            f"Run again with --exclude={hosts}. If that cures it, tell your administrator.",
            numbers,
        )
        return
    ours, usual = _work_by_path(picture, slow), _work_by_path(picture, rest)
    excess = ((path, ours[path] - usual[path]) for path in ours.keys() | usual.keys())
    holder = deepest_holder(picture.paths, excess)
    if holder and holder[1] >= 0.4 * (slow_s - rest_s):
        name = short_name(holder[0])
        yield Finding(
            "imbalance",
            cost_s,
            f"The load is uneven: {who} spent {seconds(holder[1])} longer in {name}.",
            evidence,
            f"Share that work more evenly. `perflow report --rank {numbers[0]} --tree` shows it.",
            numbers,
            holder[0],
        )
        return
    paused_s = fmean(rank.paused_s for rank in slow) - fmean(rank.paused_s for rank in rest)
    where = "blocked" if paused_s > (slow_s - rest_s) / 2 else "in the kernel or unsampled"
    yield Finding(
        "imbalance",
        cost_s,
        f"The load is uneven: {who} spent {seconds(slow_s - rest_s)} longer, mostly {where}.",
        evidence,
        "Run with --perflow=waits,io, which names the code that sleeps or waits for a file.",
        numbers,
    )


def late_ranks(picture: Picture) -> Iterator[Finding]:
    """Totals hide an imbalance that moves from rank to rank. Waits do not."""
    if picture.waits is None or not len(picture.waits):
        return
    culprits = np.asarray(picture.waits["culprit"])
    caused = np.bincount(culprits, np.asarray(picture.waits["wall_s"]))
    uneven_s = max(picture.work_s.values()) - fmean(picture.work_s.values())
    # What an uneven load or a lack of CPUs explains has a finding of its own.
    cost_s = caused.sum() / len(picture.ranks) - uneven_s * picture.is_notable(uneven_s)
    if not picture.is_notable(cost_s - max(rank.waiting_s for rank in picture.ranks)):
        return
    worst = np.flatnonzero(caused >= caused.max() / 2).tolist()
    charged = mean_by_path([picture.moments.ranks[rank].charged for rank in worst[:_COMPARED]])
    holder = deepest_holder(picture.paths, charged.items())
    where = f", mostly from {short_name(holder[0])}" if holder else ""
    yield Finding(
        "waiting",
        cost_s,
        f"Ranks take turns to wait: {name_ranks(worst)} came late{where}.",
        f"That caused {percent(caused[worst].sum(), caused.sum())} of {seconds(caused.sum())} of "
        "waiting, summed over ranks.",
        "Even out each step, or post sends and receives earlier. `perflow mpi --waits` lists them.",
        worst,
        holder[0] if holder else None,
    )


def thread_imbalance(picture: Picture) -> Iterator[Finding]:
    by_region = defaultdict(list)
    for row in picture.tables["parallel_regions"]:
        by_region[row["region_id"]].append(row)
    # A thread that waits for a CPU is late at the barrier too, through no fault of its work.
    delayed_s = fmean(rank.waiting_s for rank in picture.ranks)
    for rows in by_region.values():
        barrier_s, lock_s, imbalance_s = (
            sum(row[name] / (1 if name == "imbalance_s" else row["threads"]) for row in rows)
            / len(picture.ranks)
            for name in ("barrier_s", "lock_s", "imbalance_s")
        )
        if not picture.is_notable(barrier_s + lock_s - 2 * delayed_s):
            continue
        row = max(rows, key=lambda row: row["wall_s"])
        team_s = row["work_s"] + row["barrier_s"] + row["lock_s"]
        name = short_name(row["function"])
        place = f" ({os.path.basename(row['file'])}:{row['line']})" if row["line"] else ""
        if lock_s > barrier_s:
            cause, step = "for locks", "Shorten its critical sections, or use a reduction."
        elif imbalance_s > barrier_s / 2:
            cause, step = "for the busiest", "Try schedule(dynamic), or share its work more evenly."
        else:
            cause, step = "at barriers", "Give it larger pieces of work, and fewer barriers."
        yield Finding(
            "thread_imbalance",
            barrier_s + lock_s,
            f"Threads wait {cause} in the parallel region {name}{place}.",
            f"In {plural(row['calls'], 'call')} that took {seconds(row['wall_s'])}, its "
            f"{row['threads']} threads worked for {percent(row['work_s'], team_s)} of the time.",
            step,
            function=row["function"],
        )
