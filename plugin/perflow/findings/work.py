"""What some ranks spent their time on, by call path."""

from collections import defaultdict
from dataclasses import dataclass

from perflow.findings.run_tables import Rank, RunTables
from perflow.model.attribution import Frames, own_frames
from perflow.model.busiest import representatives

_WORK = """SELECT frames, modules, sum(work_s) AS seconds FROM wall_stacks
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) AND work_s > 0
    GROUP BY ALL ORDER BY ALL"""


@dataclass(frozen=True)
class _PathSeconds:
    frames: list[str]
    modules: list[str | None]
    seconds: float


def mean_by_path(run: RunTables, query: str, ranks: list[int]) -> dict[Frames, float]:
    """`query` gives `frames`, `modules` and `seconds`, summed over $ranks."""
    chosen = representatives(ranks)
    means: dict[Frames, float] = defaultdict(float)
    for row in run.query(_PathSeconds, query, ranks=chosen):
        means[own_frames(row.frames, row.modules)] += row.seconds / len(chosen)
    return means


def work_by_path(run: RunTables, ranks: list[Rank]) -> dict[Frames, float]:
    """A mean rank's own work and pauses, outside MPI and not spinning."""
    return mean_by_path(run, _WORK, [rank.rank for rank in ranks])
