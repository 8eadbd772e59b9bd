"""A run's GPUs, and what the host ran while they were idle."""

from collections import defaultdict
from dataclasses import dataclass, field

from perflow.analysis.query import Connection, fetch, select
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope
from perflow.analysis.section import ReportSection
from perflow.model.attribution import own_frames_outside_waits
from perflow.model.scripts import IMPORTS
from perflow.text import percent

# The page draws up to this many GPUs one by one, and this many points of each.
MOST_LINES, _POINTS = 8, 200


@dataclass(frozen=True)
class Gpu:
    host: str
    gpu: int
    uuid: str
    model: str | None
    busy_fraction: float | None
    sm_fraction: float | None
    tensor_fraction: float | None
    throttled_fraction: float | None
    peak_memory_bytes: int | None
    memory_bytes: int | None
    power_w: float | None
    energy_j: float | None
    measured_s: float
    is_used: bool | None
    is_shared: bool | None
    is_slice: bool
    ranks: list[int] | None


@dataclass(frozen=True)
class IdleCause:
    """Seconds, summed over GPUs, in one function of the program's own."""

    function: str | None
    phase: str
    activity: str | None  # mpi, io, imports, what it slept in, or None for computing
    idle_s: float


@dataclass(frozen=True)
class GpuPoint:
    line: str  # a GPU; or the least, mean or most of many
    time_s: float
    busy_fraction: float | None
    used_memory_bytes: int | None


@dataclass(frozen=True)
class _Path:
    phase: str
    activity: str | None
    frames: list[str] | None
    modules: list[str | None] | None
    idle_s: float


@dataclass(frozen=True)
class GpuSection(ReportSection):
    gpus: list[Gpu] = field(default_factory=list)
    gpu_idle: list[IdleCause] = field(default_factory=list)

    def notes(self, run: Run) -> list[str]:
        notes = []
        if any(gpu.is_shared for gpu in self.gpus):
            notes.append("A shared GPU's busy share and power have others' work in them too.")
        if any(gpu.is_slice and gpu.busy_fraction is None for gpu in self.gpus):
            notes.append("A MIG instance reports how busy it is only from Hopper on.")
        least_s, elapsed_s = (
            min((g.measured_s for g in self.gpus), default=None),
            run.elapsed_s or 0,
        )
        if least_s is not None and least_s < min(0.8 * elapsed_s, elapsed_s - 1):
            notes.append(f"A GPU was read for only {percent(least_s, elapsed_s)} of the run.")
        return notes


def report_section(connection: Connection, scope: Scope, top: int) -> GpuSection:
    rest = """FROM gpus WHERE run_id = $1 AND ($2::INTEGER IS NULL OR ranks IS NULL
        OR list_contains(ranks, $2)) ORDER BY host, gpu"""
    if not (gpus := select(connection, Gpu, rest, scope.run, scope.rank)):
        return GpuSection()
    sums: dict[tuple[str | None, str, str | None], float] = defaultdict(float)
    for path in fetch(connection, _Path, "gpu_idle_paths", **vars(scope)):
        own = own_frames_outside_waits(path.frames, path.modules or []) if path.frames else ()
        is_import = any(
            f in IMPORTS for f in zip(path.frames or (), path.modules or (), strict=True)
        )
        activity = "imports" if is_import else path.activity
        sums[own[-1] if own else None, path.phase, activity] += path.idle_s
    longest = sorted(sums, key=lambda place: -sums[place])[:top]
    return GpuSection(gpus, [IdleCause(*place, sums[place]) for place in longest])


def gpu_timeline(connection: Connection, run: Run, gpus: list[Gpu]) -> list[GpuPoint]:
    if not gpus:
        return []
    query = "gpus_over_time" if len(gpus) <= MOST_LINES else "many_gpus_over_time"
    step_s = max(0.01, (run.elapsed_s or 0) / (_POINTS if len(gpus) <= MOST_LINES else _POINTS / 4))
    uuids = [gpu.uuid for gpu in gpus]
    return fetch(connection, GpuPoint, query, run=run.run_id, step_s=step_s, uuids=uuids)
