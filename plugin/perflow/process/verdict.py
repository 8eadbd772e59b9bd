"""A run's time by part, and the POP efficiencies."""

from collections import defaultdict
from statistics import fmean

from perflow.process.facts import RunFacts
from perflow.process.moments import Moments
from perflow.process.split import UNSAMPLED, RankTime, rank_time, thread_time
from perflow.process.traffic import Traffic
from perflow.store.schema import PARTS, Row

# A team counts towards a rank's cores if its region takes this part of the run.
_NOTABLE_REGION = 0.02


def rank_times(
    facts: RunFacts, tables: dict[str, list[Row]], moments: Moments, traffic: Traffic
) -> list[RankTime]:
    """Empty for a run without times, such as an imported .pflw or folded stacks."""
    elapsed_s = tables["runs"][0]["elapsed_s"]
    if not elapsed_s or (tables["runs"][0]["kind"] == "import" and not facts.threads):
        return []
    threads = defaultdict(list)
    for row in facts.threads:
        if row["rank"] is not None:
            samples = moments.ranks[row["rank"]].threads.get((row["process_id"], row["thread"]))
            threads[row["rank"]].append(thread_time(row, samples or UNSAMPLED))
    teams: dict[int, int] = defaultdict(int)
    for region in tables["parallel_regions"]:
        if region["wall_s"] >= _NOTABLE_REGION * elapsed_s:
            teams[region["rank"]] = max(teams[region["rank"]], region["threads"])
    return [
        rank_time(
            row,
            threads[row["rank"]],
            elapsed_s,
            max(teams[row["rank"]], moments.ranks[row["rank"]].sustained_threads),
            traffic.ranks[row["rank"]].setup_s,
        )
        for row in tables["ranks"]
    ]


def can_be_judged(rank: RankTime, run: Row) -> bool:
    """Not a rank that the runtime never entered, or left early: it would seem to be idle."""
    return rank.is_measured or (run["kind"] == "import" and bool(rank.threads))


def efficiencies(ranks: list[RankTime]) -> Row:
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


def verdict_rows(run: Row, processes: list[Row], ranks: list[RankTime]) -> dict[str, list[Row]]:
    if not ranks:
        return {}
    verdict = {part: fmean(rank.parts[part] for rank in ranks) for part in PARTS}
    if run["cpus_allocated"] and all(can_be_judged(rank, run) for rank in ranks):
        used_s = sum((row["user_s"] or 0) + (row["system_s"] or 0) for row in processes)
        verdict["unused_cores"] = max(0.0, 1 - used_s / run["cpus_allocated"] / run["elapsed_s"])
    return {
        "verdicts": [verdict | {"elapsed_s": run["elapsed_s"]} | efficiencies(ranks)],
        "rank_verdicts": [
            {"rank": rank.rank, **rank.parts}
            | ({"useful_s": rank.useful_s[0], "cores": rank.cores} if rank.threads else {})
            for rank in ranks
        ],
    }
