"""A run's OpenMP regions, and how their threads spent their time."""

from dataclasses import dataclass, field

from perflow.analysis.query import Connection, fetch
from perflow.analysis.scope import Scope
from perflow.analysis.section import ReportSection


@dataclass(frozen=True)
class ParallelRegion:
    """`wall_s` and `imbalance_s` are means over ranks, and the rest sums."""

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


@dataclass(frozen=True)
class OpenMpSection(ReportSection):
    regions: list[ParallelRegion] = field(default_factory=list)


def report_section(connection: Connection, scope: Scope, top: int) -> OpenMpSection:
    if scope.thread is not None:  # they are kept by rank
        return OpenMpSection()
    return OpenMpSection(
        fetch(connection, ParallelRegion, "parallel_regions", **vars(scope), top=top)
    )
