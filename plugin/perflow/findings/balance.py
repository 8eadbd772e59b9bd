"""Some ranks have more to do, or do it more slowly, and the others wait."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import Rank, RunTables
from perflow.findings.work import work_by_path
from perflow.model.attribution import Frames, responsible_function
from perflow.model.busiest import split_busiest
from perflow.symbols.names import short_name
from perflow.text import seconds

_LARGE_FUNCTION = 0.1
_INSTRUCTIONS = """SELECT coalesce(sum(value), 0)::DOUBLE AS instructions
    FROM path_events JOIN paths USING (run_id, path_id)
    WHERE run_id = $run AND event = 'instructions' AND category = 'compute'
        AND rank IN (SELECT unnest($ranks::INTEGER[]))"""


@dataclass(frozen=True)
class _Counted:
    instructions: float


def _instructions(run: RunTables, ranks: list[Rank]) -> float:
    """Of a mean rank, on the paths that compute."""
    (total,) = run.query(_Counted, _INSTRUCTIONS, ranks=[rank.rank for rank in ranks])
    return total.instructions / len(ranks)


def _by_leaf(paths: dict[Frames, float]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for frames, spent_s in paths.items():
        sums[frames[-1]] += spent_s
    return sums


def _slow_node(run: RunTables, slow: list[Rank], rest: list[Rank]) -> str | None:
    """The evidence that the slow ranks' nodes are at fault, and not their share of the work."""
    hosts = {rank.host for rank in slow}
    if hosts & {rank.host for rank in rest} or 2 * len(hosts) > len(run.hosts):
        return None
    ratio = fmean(rank.work_s for rank in slow) / max(1e-9, fmean(rank.work_s for rank in rest))
    enough = 1 + 0.4 * (ratio - 1)
    if theirs := _instructions(run, rest):
        more = _instructions(run, slow) / theirs
        return f"They ran {more:.2f} times the instructions." if more < enough else None
    ours, usual = (_by_leaf(work_by_path(run, side)) for side in (slow, rest))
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


def _evidence(run: RunTables, slow: list[Rank], rest: list[Rank]) -> str:
    def side(ranks: list[Rank], verb: str, if_several: str) -> str:
        spent = seconds(fmean(rank.work_s for rank in ranks))
        who = run.name_ranks(rank.rank for rank in ranks)
        return f"{who}{verb} {spent}{if_several if len(ranks) > 1 else ''}"

    start = "Outside MPI" if run.uses_mpi else "For their own work"
    return f"{start}, {side(slow, ' took', ' each')}, and {side(rest, '', ' on average')}."


def _sampling_noise_s(run: RunTables) -> float:
    """How far one of equal ranks may seem ahead, where only samples tell work from waiting."""
    if run.row.method != "nopreload" or not run.row.samples:
        return 0.0
    working = min(1.0, fmean(rank.work_s for rank in run.ranks) / (run.runtime_s or 1))
    error = math.sqrt(working * (1 - working) * len(run.ranks) / run.row.samples)
    return run.runtime_s * error * (1 + math.sqrt(2 * math.log(len(run.ranks))))


@rule("imbalance", "slow_node")
def imbalance(run: RunTables) -> Iterator[Finding]:
    cost_s = run.uneven_s
    if not run.is_notable(cost_s) or cost_s < _sampling_noise_s(run):
        return
    slow, rest = split_busiest(run.ranks, lambda rank: rank.work_s)
    slow_s, rest_s = (fmean(rank.work_s for rank in side) for side in (slow, rest))
    numbers = [rank.rank for rank in slow]
    who, evidence = run.name_ranks(numbers), _evidence(run, slow, rest)
    if proof := _slow_node(run, slow, rest):
        hosts = ",".join(sorted({rank.host for rank in slow}))
        yield Finding(
            "slow_node",
            cost_s,
            f"Node {hosts} is slow: its {run.noun}s take {slow_s / rest_s:.1f} times as long.",
            f"{evidence} {proof}",
            f"Run again with --exclude={hosts}. If that cures it, tell your administrator.",
            numbers,
        )
        return
    ours, usual = work_by_path(run, slow), work_by_path(run, rest)
    excess = {frames: ours[frames] - usual[frames] for frames in [*ours, *usual]}
    blamed = responsible_function(excess, sign=1)
    if blamed and blamed[1] >= 0.4 * (slow_s - rest_s):
        function, longer_s = blamed
        yield Finding(
            "imbalance",
            cost_s,
            f"The load is uneven: {who} spent {seconds(longer_s)} longer in "
            f"{short_name(function)}.",
            evidence,
            f"Share that work more evenly. `perflow report --rank {numbers[0]} --tree` shows it.",
            numbers,
            function,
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


RULES = (imbalance,)
