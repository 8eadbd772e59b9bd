"""Finds runs by what users call them: an id, a job or step as Slurm spells it, a tag, or `last`."""

import logging
import re
from dataclasses import dataclass, field
from datetime import datetime

from perflow.analysis.query import Connection, select
from perflow.errors import PerFlowError, UsageError
from perflow.store.catalog import Catalog
from perflow.store.paths import own_name
from perflow.store.schema import storable

logger = logging.getLogger(__name__)

_JOB = re.compile(
    r"(?P<job>\d{1,10})(?:_(?P<task>\d{1,10})|\+(?P<offset>\d{1,5}))?(?:\.(?P<step>\w+))?", re.ASCII
)
_ORDER = "ORDER BY started_at, run_id"
_NO_RUNS = "Profile a job with `srun --perflow ./app`, or a command with `perflow run -- ./app`."


@dataclass(frozen=True)
class Run:
    run_id: str
    kind: str
    cluster: str | None
    job_id: int | None
    array_job_id: int | None
    array_task_id: int | None
    het_job_id: int | None
    het_job_offset: int | None
    step_id: str | None
    restart: int | None
    submitted_at: datetime | None
    user_name: str
    account: str | None
    partition: str | None
    job_name: str | None
    app: str | None
    interpreter: str | None
    command: str | None
    tag: str | None
    started_at: datetime | None
    elapsed_s: float | None
    nodes: int
    nodes_reported: int
    ranks: int
    threads: int | None
    cpus_allocated: int | None
    state: str | None
    exit_code: int | None
    signal: int | None
    clean_exit: bool | None
    only_launched: bool
    spec: str | None
    unwind: str | None
    sampled_event: str | None
    requested_hz: int | None
    sample_hz: float | None
    samples: int
    lost_samples: int | None
    lost_processes: int | None
    cpu_s: float
    unsymbolized_s: float
    mpi_library: str | None
    lost_records: int | None
    io_recorded: bool
    waits_until_s: float | None
    waits_recorded_share: float | None
    memory_units: str | None
    timing_units: str | None
    display_precision: str | None
    automatic: bool
    omissions: list[str] = field(hash=False)
    brief_processes: int | None
    brief_cpu_s: float | None
    method: str | None
    suspended_s: float | None

    @property
    def job(self) -> str | None:
        """As Slurm spells it."""
        if self.array_job_id is not None:
            return f"{self.array_job_id}_{self.array_task_id}"
        if self.het_job_id is not None:
            return f"{self.het_job_id}+{self.het_job_offset}"
        return None if self.job_id is None else str(self.job_id)

    @property
    def is_sampled(self) -> bool:
        """False for Valgrind's results, and for imported memory accesses."""
        return bool(self.samples or self.requested_hz)

    @property
    def step(self) -> str | None:
        return self.job and f"{self.job}.{self.step_id}"


def is_own(selector: str) -> bool:
    """Whether it can name only the caller's runs."""
    return selector.strip().lower().startswith(("last", "tag:"))


def open_views(catalog: Catalog, *selectors: str) -> tuple[Connection, list[list[Run]]]:
    """The runs that each selector names, and views that have them."""
    connection = catalog.connect({"runs"})
    found = [find_runs(connection, selector) for selector in selectors]
    runs = [run for each in found for run in each]
    catalog.narrow(connection, {run.user_name for run in runs}, (run.run_id for run in runs))
    return connection, found


def list_runs(connection: Connection, limit: int | None, *, everything: bool) -> list[Run]:
    """The newest first. `everything` adds other users' runs, and those that only launched."""
    rest = """FROM runs WHERE ? OR (user_name = ? AND NOT only_launched)
        ORDER BY started_at DESC, run_id LIMIT ?"""
    return select(connection, Run, rest, everything, own_name(), limit)


def _last(connection: Connection, back: int) -> list[Run]:
    runs = list_runs(connection, back + 1, everything=False)
    if not runs:
        raise PerFlowError(f"you have no runs in this store yet. {_NO_RUNS}")
    if len(runs) <= back:
        raise PerFlowError(f"there is no last~{back}: your oldest run is last~{len(runs) - 1}.")
    return runs[-1:]


def _submissions(runs: list[Run]) -> list[list[Run]]:
    """Split runs, oldest first, wherever one job id comes with another submission."""
    groups: list[list[Run]] = []
    seen: dict[int | None, Run] = {}
    for run in runs:
        same_id = seen.get(run.job_id)
        first = groups[-1][0] if groups else None
        is_other = not first or (
            (run.cluster, run.user_name) != (first.cluster, first.user_name)
            or (run.array_job_id, run.het_job_id) != (first.array_job_id, first.het_job_id)
        )
        # A requeue gives the same job a new time of submission.
        if same_id and run.submitted_at and (run.restart or 0) <= (same_id.restart or 0):
            is_other |= run.submitted_at != same_id.submitted_at
        if is_other:
            groups.append([])
            seen = {}
        groups[-1].append(run)
        if run.submitted_at:
            seen[run.job_id] = run
    return groups


def _job(connection: Connection, match: re.Match[str]) -> list[Run]:
    job, step = int(match["job"]), match["step"] and match["step"].lower()
    where = "(? IN (job_id, array_job_id, het_job_id) OR list_contains(component_job_ids, ?))"
    values = [job, job]
    if match["task"]:
        where, values = "array_job_id = ? AND array_task_id = ?", [job, int(match["task"])]
    elif match["offset"]:
        where = "het_job_id = ? AND (het_job_offset = ? OR list_contains(component_job_ids, ?))"
        values = [job, int(match["offset"]), job + int(match["offset"])]
    groups = _submissions(select(connection, Run, f"FROM runs WHERE {where} {_ORDER}", *values))
    if len(groups) > 1:
        logger.warning(
            "%d jobs have had the id %d; this is the newest. `perflow list` has the others.",
            len(groups),
            job,
        )
    runs = groups[-1] if groups else []
    if not step:
        return runs
    if named := [run for run in runs if run.step_id == step]:
        return named
    # An mpirun's daemons are a step that is no run of its own.
    rest = "FROM runs WHERE run_id IN (SELECT unnest(?::VARCHAR[])) AND list_contains(steps, ?)"
    return select(connection, Run, f"{rest} {_ORDER}", [run.run_id for run in runs], step)


def find_runs(connection: Connection, selector: str, *, with_launchers: bool = False) -> list[Run]:
    """Oldest first, and never none. By default, less a script that only launched the others."""
    text = storable(selector.strip())
    if match := re.fullmatch(r"last(?:~(\d{1,9}))?", text, re.IGNORECASE | re.ASCII):
        return _last(connection, int(match[1] or 0))
    if text.lower().startswith("tag:"):
        rest = f"FROM runs WHERE tag = ? AND user_name = ? {_ORDER}"
        runs, what = (
            select(connection, Run, rest, text[4:].strip(), own_name()),
            f'tagged "{text[4:]}"',
        )
    elif match := _JOB.fullmatch(text):
        runs, what = _job(connection, match), f"of job {text}"
    elif re.fullmatch(r"r[0-9a-f]{3,}", text, re.IGNORECASE):
        rest = f"FROM runs WHERE starts_with(run_id, ?) {_ORDER} LIMIT 2"
        runs, what = select(connection, Run, rest, text.lower()), text
        if len(runs) > 1:
            raise UsageError(f"several run ids start with {text}. Give more of it.")
    else:
        raise UsageError(
            f'"{text}" names no run. Give a run id, a job such as 12, 12.0 or 12_3, tag:TEXT, last '
            "or last~N."
        )
    if not runs:
        raise PerFlowError(f"there is no run {what} in this store. `perflow list` shows yours.")
    return [run for run in runs if with_launchers or not run.only_launched] or runs


def runs_by_id(connection: Connection, run_ids: list[str]) -> list[Run]:
    return select(connection, Run, f"FROM runs WHERE list_contains(?, run_id) {_ORDER}", run_ids)


def only_run(selector: str, runs: list[Run]) -> Run:
    if len(runs) > 1:
        listed = "".join(f"\n  {run.run_id}  {run.step or ''}  {run.app}" for run in runs[:50])
        raise UsageError(f"{selector} has {len(runs)} runs, and this needs one of them:{listed}")
    return runs[0]


def is_of_trace(connection: Connection, run: Run) -> bool:
    """Its `kind` does not tell, once it has been exported and imported."""
    query = "SELECT 1 FROM trace_analyses WHERE run_id = ?"
    return not run.is_sampled and bool(connection.execute(query, [run.run_id]).fetchall())


def refuse_trace(connection: Connection, run: Run) -> None:
    if is_of_trace(connection, run):
        raise PerFlowError(
            f"run {run.run_id} is a trace's analysis, which has no times, stacks or heap. "
            "`perflow trace report` shows it, and `perflow sql` compares it with others."
        )


def runs_of_same_job(connection: Connection, run: Run) -> list[Run]:
    rest = f"FROM runs WHERE job_id = ? AND user_name = ? {_ORDER}"
    groups = _submissions(select(connection, Run, rest, run.job_id, run.user_name))
    return next((group for group in groups if run in group), [run])


def time_outside_steps_s(runs: list[Run]) -> float | None:
    """For the runs of one job: its time from first start to last end in which no step ran."""
    if len({(run.job_id, run.restart) for run in runs}) > 1 or runs[0].job_id is None:
        return None
    spans = sorted(
        (run.started_at.timestamp(), run.started_at.timestamp() + run.elapsed_s, run.step_id)
        for run in runs
        if run.started_at and run.elapsed_s is not None
    )
    if not spans:
        return None
    outside, covered_until = 0.0, spans[0][0]
    for start, end, step in spans:
        if step not in ("batch", "interactive"):
            outside += max(0.0, start - covered_until)
            covered_until = max(covered_until, end)
    return outside + max(end for _, end, _ in spans) - covered_until
