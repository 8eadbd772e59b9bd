"""Puts together the efficiency of each job or array."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from perflow.analysis.efficiency.arrays import ArraySummary, summarize_array
from perflow.analysis.efficiency.jobs import Submission, find_submissions
from perflow.analysis.efficiency.suggestion import Suggestion, evidence_of, sbatch_options, suggest
from perflow.analysis.efficiency.usage import Request, Usage, measure, most
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope
from perflow.store import pending
from perflow.store.catalog import Catalog
from perflow.store.paths import Store, own_name

_VIEWS = {"runs", "jobs", "hosts", "ranks", "rank_verdicts", "node_usage", "processes"}
_VIEWS |= {"gpus", "job_gpus"}


@dataclass(frozen=True)
class Used:
    """Of an array, the most that a task used. `cpu_share` is of all the CPU time that was held."""

    cores: int | None
    idle_cores: int | None
    cpu_share: float | None
    memory_bytes: int | None
    time_s: float
    gpus: int | None
    gpu_share: float | None  # of all the GPU time that was held


@dataclass(frozen=True)
class Saving:
    """What the suggestion would have saved on these jobs. A time limit costs only the queue."""

    cpu_hours: float
    memory_gib_hours: float
    time_limit_s: float
    gpu_hours: float


@dataclass(frozen=True)
class Efficiency:
    job: str  # its id, or the run's if it had no Slurm
    name: str | None
    user_name: str
    started_at: datetime
    state: str | None
    requested: Request
    used: Used
    suggested: Suggestion
    options: list[str]
    saving: Saving
    comparable_jobs: int
    array: ArraySummary | None


def _used(request: Request, tasks: list[Usage]) -> Used:
    cores = most(task.shape.cores for task in tasks if task.shape)
    held = request.cpus and max(1, request.cpus // max(task.threads_per_core for task in tasks))
    is_whole = all(task.shape and not task.gap for task in tasks)
    held_s = sum(task.job.elapsed_s for task in tasks) * (held or 0)
    gpus = [task.gpus for task in tasks if task.gpus]
    gpu_s = sum(each.held_s for each in gpus)
    return Used(
        cores,
        max(0, held - cores) if held and cores and is_whole else None,
        min(1.0, sum(task.cpu_s or 0 for task in tasks) / held_s) if held_s and is_whole else None,
        most(task.memory_bytes for task in tasks),
        max(task.job.elapsed_s for task in tasks),
        most(each.used for each in gpus),
        sum(each.busy_s for each in gpus) / gpu_s if gpu_s else None,
    )


def _saving(request: Request, suggested: Suggestion, tasks: list[Usage]) -> Saving:
    def less(before: float | None, after: float | None) -> float:
        return max(0.0, before - after) if before and after else 0.0

    hours = sum(task.job.elapsed_s for task in tasks) / 3600
    memory_gib = less(request.memory_bytes, suggested.memory_bytes) * (request.nodes or 1) / 2**30
    return Saving(
        less(request.cpus, suggested.cpus) * hours,
        memory_gib * hours,
        less(request.time_s, suggested.time_s),
        ((request.gpus or 0) - (suggested.gpus or 0)) * hours,
    )


def _efficiency(
    user: str, submission: Submission, usages: dict[str, Usage], *, has_backlog: bool
) -> Efficiency:
    tasks = [usages[job.key] for job in submission.jobs]
    others = evidence_of([usages[job.key] for job in submission.comparable], tasks)
    first, requests = tasks[0].job, [task.request for task in tasks]
    request = Request(
        most(each.nodes for each in requests),
        most(each.cpus for each in requests),
        most(each.memory_bytes for each in requests),
        most(each.time_s for each in requests),
        most(each.gpus for each in requests),
    )
    is_array = first.array_job_id is not None
    doubt = "Some tasks may be among the runs that wait for `perflow process`."
    suggested = suggest(request, tasks, others, doubt if is_array and has_backlog else None)
    states = {task.state for task in tasks}
    return Efficiency(
        job=str(first.array_job_id or first.job_id or first.key),
        name=first.name,
        user_name=user,
        started_at=first.started_at,
        state=states.pop() if len(states) == 1 else "MIXED",
        requested=request,
        used=_used(request, tasks),
        suggested=suggested,
        options=sbatch_options(request, suggested),
        saving=_saving(request, suggested, tasks),
        comparable_jobs=len(others),
        array=summarize_array(tasks) if is_array else None,
    )


def efficiency_since(
    user: str,
    since: datetime,
    run_ids: list[str] | None = None,
    *,
    redact: bool = False,
    with_other_tasks: bool = True,
) -> list[Efficiency]:
    """Of a user's jobs since then, or of those that have the runs, with their arrays."""
    store = Store.locate()
    catalog = Catalog(store, user, redact=redact)
    with catalog.connect({"runs", "jobs"}) as connection:
        submissions = find_submissions(connection, user, since, run_ids)
        if not with_other_tasks:
            submissions = [each.only(set(run_ids or ())) for each in submissions]
        jobs = {job.key: job for s in submissions for job in (*s.jobs, *s.comparable)}
        if not jobs:
            return []
        wanted = (run_id for job in jobs.values() for run_id in job.run_ids)
        catalog.narrow(connection, {user}, wanted, _VIEWS)
        usages = measure(connection, list(jobs.values()))
    has_backlog = user == own_name() and bool(pending.pending_runs(store.own))
    return [_efficiency(user, each, usages, has_backlog=has_backlog) for each in submissions]


def efficiency_of(runs: list[Run], *, redact: bool = False) -> list[Efficiency]:
    """Of the jobs that the runs are in. An array's task stands for all: they share one request."""
    by_user = defaultdict(list)
    for run in runs:
        if run.started_at:
            by_user[run.user_name].append((run.started_at, run.run_id))
    return [
        result
        for user, own in by_user.items()
        for result in efficiency_since(user, min(own)[0], [run for _, run in own], redact=redact)
    ]


def request_of(runs: list[Run], scope: Scope, *, redact: bool) -> Efficiency | None:
    """If a report is of whole runs, and they are all of one of Slurm's jobs or arrays."""
    jobs = {run.array_job_id or run.job_id for run in runs}
    if len(jobs) > 1 or None in jobs or not scope.is_whole:
        return None
    found = efficiency_of(runs, redact=redact)
    return found[0] if len(found) == 1 else None
