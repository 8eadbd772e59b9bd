"""Where a run was blocked or in the kernel, by function; its programs and their phases."""

from collections import defaultdict
from dataclasses import dataclass, field

from perflow.analysis.query import Connection, fetch
from perflow.analysis.scope import Scope
from perflow.analysis.section import ReportSection
from perflow.model.attribution import own_frames


@dataclass(frozen=True)
class OffUserTime:
    """A mean rank's seconds in one function of the program's own, outside MPI."""

    state: str
    wait: str | None
    function: str | None
    wall_s: float


@dataclass(frozen=True)
class Program:
    program: str
    processes: int | None
    user_s: float | None
    system_s: float | None
    peak_memory_bytes: int | None
    bytes_read: int | None
    bytes_written: int | None


@dataclass(frozen=True)
class Phase:
    """The time in which just these programs ran. `time_s` is when that first was."""

    programs: list[str]
    time_s: float
    wall_s: float
    cpu_s: float


@dataclass(frozen=True)
class Stage:
    """Pipelines of the same programs are summed, and `pipeline` has those."""

    pipeline: list[str]
    stage: int
    wall_s: float
    busy_s: float
    is_slowest: bool


@dataclass(frozen=True)
class _Path:
    state: str
    wait: str | None
    frames: list[str] | None
    modules: list[str | None] | None
    wall_s: float


@dataclass(frozen=True)
class ObserverSection(ReportSection):
    blocked_and_system: list[OffUserTime] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)
    phases: list[Phase] = field(default_factory=list)
    pipeline_stages: list[Stage] = field(default_factory=list)


def report_section(connection: Connection, scope: Scope, top: int) -> ObserverSection:
    if scope.thread is not None:  # wall time is kept by rank
        return ObserverSection()
    sums: dict[tuple[str, str | None, str | None], float] = defaultdict(float)
    for path in fetch(connection, _Path, "off_user_paths", **vars(scope)):
        own = own_frames(path.frames or [], path.modules or [])
        sums[path.state, path.wait, own[-1] if own else None] += path.wall_s
    longest = sorted(sums, key=lambda place: -sums[place])[:top]
    times = [OffUserTime(*place, sums[place]) for place in longest]
    if not scope.is_whole:
        return ObserverSection(times)
    return ObserverSection(
        times,
        fetch(connection, Program, "programs", run=scope.run, top=2 * top),
        fetch(connection, Phase, "phases", run=scope.run, top=2 * top),
        fetch(connection, Stage, "pipeline_stages", run=scope.run, top=top),
    )
