"""Finds a user's jobs: the tasks of each array together, and the comparable jobs beside them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from perflow.analysis.query import Connection, fetch

_COMPARABLE_JOBS = 20
_COMPARABLE_AGE = timedelta(days=90)


@dataclass(frozen=True)
class Job:
    """One attempt of a job, or of an array's task."""

    run_ids: list[str]
    cluster: str | None
    job_id: int | None
    array_job_id: int | None
    array_task_id: int | None
    restart: int
    name: str | None
    started_at: datetime
    state: str | None
    elapsed_s: float
    time_limit_s: float | None
    memory_bytes: int | None  # on all nodes, once Slurm's accounting has it
    setup: str

    @property
    def key(self) -> str:
        """Its first run's id. Slurm's own ids come again."""
        return self.run_ids[0]


@dataclass(frozen=True)
class Submission:
    """One request was made for all of `jobs`: a single job, or the tasks of an array."""

    jobs: list[Job]
    comparable: list[Job]

    def only(self, run_ids: set[str]) -> "Submission":
        """Without the tasks that have none of the runs."""
        return Submission([j for j in self.jobs if run_ids & set(j.run_ids)], self.comparable)


def _by_submission(attempts: list[Job]) -> list[list[Job]]:
    """Slurm reuses ids. An id that comes again, and is no requeued attempt, starts another."""
    groups: list[list[Job]] = []
    latest: dict[object, tuple[list[Job], dict[int | None, int]]] = {}
    for job in attempts:
        key = (
            job.cluster,
            job.array_job_id is None,
            job.array_job_id or job.job_id or job.key,
        )
        if key not in latest or latest[key][1].get(job.job_id, -1) >= job.restart:
            latest[key] = [], {}
            groups.append(latest[key][0])
        group, restarts = latest[key]
        group.append(job)
        restarts[job.job_id] = job.restart
    return groups


def _comparable(jobs: list[Job], by_setup: dict[str, list[Job]]) -> list[Job]:
    own, oldest = {job.key for job in jobs}, jobs[0].started_at - _COMPARABLE_AGE
    found: list[Job] = []
    for setup in {job.setup for job in jobs}:
        others = (job for job in reversed(by_setup[setup]) if job.key not in own)
        found += [job for job in islice(others, _COMPARABLE_JOBS) if job.started_at >= oldest]
    return found


def find_submissions(
    connection: Connection, user: str, since: datetime, run_ids: Iterable[str] | None
) -> list[Submission]:
    """Those that have one of the runs, or else all of Slurm's since then. The oldest is first."""
    since_s = (since - _COMPARABLE_AGE).timestamp()
    attempts = fetch(connection, Job, "job_attempts", user=user, since=since_s)
    wanted, by_setup = set(run_ids or ()), defaultdict(list)
    for job in attempts:
        by_setup[job.setup].append(job)

    def is_wanted(job: Job) -> bool:
        if run_ids is None:
            return job.job_id is not None and job.started_at >= since
        return not wanted.isdisjoint(job.run_ids)

    chosen = (group for group in _by_submission(attempts) if any(map(is_wanted, group)))
    last_attempts = ([*{job.job_id: job for job in group}.values()] for group in chosen)
    return [Submission(jobs, _comparable(jobs, by_setup)) for jobs in last_attempts]
