"""All that the rules may look at, and what they produce."""

from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from perflow.process.moments import Moments
from perflow.process.paths import CallPaths
from perflow.process.split import RankTime
from perflow.process.traffic import Traffic
from perflow.store.schema import Row

# A loss is worth a finding from this part of the run, and this many seconds.
NOTABLE_SHARE = 0.1
NOTABLE_S = 0.1


@dataclass(frozen=True)
class Finding:
    kind: str
    cost_s: float
    message: str
    evidence: str
    next_step: str
    ranks: list[int] = field(default_factory=list)
    function: str | None = None


@dataclass(frozen=True)
class Picture:
    run: Row
    verdict: Row
    tables: dict[str, list[Row]]
    processes: list[Row]
    launched_others: bool
    ranks: list[RankTime]  # those that were profiled
    traffic: Traffic
    paths: CallPaths
    moments: Moments
    waits: pa.Table | None
    # For each function: its own events, on paths that compute.
    compute_events: dict[str, dict[str, float]]
    compute_instructions: dict[int, int]  # by rank
    allocated: dict[str, int | None]  # CPUs by host, where Slurm's step says

    @cached_property
    def runtime_s(self) -> float:
        return max(rank.runtime_s for rank in self.ranks)

    @cached_property
    def work_s(self) -> dict[int, float]:
        return {rank.rank: rank.work_s for rank in self.ranks}

    @cached_property
    def hosts(self) -> dict[str, Row]:
        return {row["host"]: row for row in self.tables["hosts"]}

    def is_notable(self, cost_s: float) -> bool:
        return cost_s >= max(NOTABLE_S, NOTABLE_SHARE * self.runtime_s)
