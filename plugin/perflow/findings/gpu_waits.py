"""A run's GPUs wait for the host: before their first use, between uses, or after their last."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.places import TimedPath, blamed_function, in_function, total_s
from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.model.busiest import representatives
from perflow.model.scripts import IMPORTS
from perflow.symbols.names import short_name
from perflow.tables.sources.gpus import BETWEEN, END, START
from perflow.text import hours, percent, seconds

_PHASES = """SELECT run_id, phase, sum(idle_s) AS idle_s FROM path_gpu_idle GROUP BY ALL"""
_PATHS = """SELECT coalesce(frames, []) AS frames, coalesce(modules, []) AS modules,
        sum(idle_s) AS seconds, category, wait
    FROM gpu_idle_stacks
    WHERE run_id = $run AND phase = $phase AND list_contains($ranks::INTEGER[], rank)
    GROUP BY frames, modules, category, wait ORDER BY ALL"""
# A kind of work is named as the cause from this part of the idle time.
_MAIN_CAUSE = 0.4
_LOADER_CALLS = ("_worker_loop", "_BaseDataLoaderIter.__next__", "_next_data")
# For each kind of work: how it is said, and what to do about it between a GPU's uses.
_CAUSES = {
    "loader": (
        "the data loader",
        "Raise num_workers, and --cpus-per-task with it. Or make each item cheaper, as by "
        "preparing the data once beforehand.",
    ),
    "io": (
        "I/O",
        "Read ahead and write in another thread, or copy the data to a local disk first.",
    ),
    "mpi": ("MPI", "Overlap the messages with kernels, or share the work more evenly."),
    "imports": ("imports", "Keep the environment on a local disk or in a container image."),
    "other": (
        "the host",
        "Make that work cheaper, move it to the GPU, or let it overlap with the kernels.",
    ),
}
_SYMPTOMS = (
    "system",
    "sleep",
    "blocked",
    "network",
    "starved",
    "serial_phase",
    "interpreter",
    "imports",
)


@dataclass(frozen=True)
class Gpu:
    host: str
    gpu: int
    uuid: str
    model: str | None
    is_used: bool | None
    is_shared: bool | None
    ranks: list[int] | None
    memory_bytes: int | None
    peak_memory_bytes: int | None
    overheated_fraction: float | None


@dataclass(frozen=True)
class _Phase:
    phase: str
    idle_s: float


@dataclass(frozen=True)
class _Path(TimedPath):
    category: str | None
    wait: str | None

    @property
    def cause(self) -> str:
        """A key of _CAUSES."""
        if any(each in IMPORTS for each in zip(self.frames, self.modules, strict=True)):
            return "imports"
        if "torch" in self.modules and self.first_frame(lambda name: name.endswith(_LOADER_CALLS)):
            return "loader"
        if self.category == "mpi":
            return "mpi"
        return "io" if self.category == "io" or self.wait in ("file", "paging") else "other"


def lost(gpu_hours: float) -> str:
    """A sentence to add to a finding's evidence."""
    return f" That cost {hours(gpu_hours)} GPU-hours."


def _main_cause(paths: list[_Path]) -> tuple[str, str | None, float]:
    """Its kind, the function to blame, and the part of the idle time that the kind has."""
    groups = defaultdict(list)
    for path in paths:
        if path.frames:
            groups[path.cause].append(path)
    named = [kind for kind in groups if kind != "other"]
    kind = max(named, key=lambda kind: total_s(groups[kind]), default="other")
    kind = kind if total_s(groups[kind]) >= _MAIN_CAUSE * total_s(paths) else "other"
    share = total_s(groups[kind]) / (total_s(paths) or 1)
    is_placed = share >= _MAIN_CAUSE and kind != "imports"
    return kind, blamed_function(groups[kind]) if is_placed else None, share


@rule("gpu_late_start", "gpu_starved", "gpu_early_end")
def idle_gpus(run: RunTables) -> Iterator[Finding]:
    used = [gpu for gpu in run.rows(Gpu, "gpus") if gpu.is_used]
    if not used or run.row.launched_others:
        return
    subject, verb = ("Its GPUs", "were") if used[1:] else ("The GPU", "was")
    ranks = sorted({rank for gpu in used for rank in gpu.ranks or ()})
    ranks = representatives(ranks or [rank.rank for rank in run.ranks])
    for each in run.rows(_Phase, _PHASES):
        if not run.is_large(cost_s := each.idle_s / len(used)):
            continue
        kind, function, share = _main_cause(run.query(_Path, _PATHS, phase=each.phase, ranks=ranks))
        cause, cure = _CAUSES[kind]
        doing = f"{cause}{in_function(function)}"
        if kind == "other":
            doing = short_name(function) if function else "the host"
        apart = "Do that part in a job of its own without a GPU, or make it cheaper."
        name, message, next_step = {
            START: (
                "gpu_late_start",
                f"{subject} {verb} first used after {seconds(cost_s)}, waiting for {doing}.",
                cure if kind == "imports" else apart,
            ),
            BETWEEN: (
                "gpu_starved",
                f"{subject} {verb} idle for {run.share(cost_s)}, waiting for {doing}.",
                cure,
            ),
            END: (
                "gpu_early_end",
                f"{subject} {verb} idle for the last {seconds(cost_s)}, waiting for {doing}.",
                apart,
            ),
        }[each.phase]
        placed = f"{percent(share, 1)} of that idle time was spent in {cause}."
        yield Finding(
            name,
            cost_s,
            message,
            (
                placed
                if kind != "other"
                else f"That is {seconds(cost_s)} of {seconds(run.row.elapsed_s)}."
            )
            + lost(each.idle_s / 3600),
            next_step,
            function=function,
            gpu_hours=each.idle_s / 3600,
            explains=_SYMPTOMS,
        )
