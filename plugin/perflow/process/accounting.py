"""Joins Slurm's accounting to the runs whose jobs have ended."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from perflow.errors import PerFlowError
from perflow.slurm.accounting import Source, sources
from perflow.slurm.commands import local_cluster
from perflow.slurm.records import ENDED, JobRecord
from perflow.store import segments
from perflow.store.paths import UserFolder
from perflow.store.schema import Row

logger = logging.getLogger(__name__)

_DAY_S = 24 * 3600
# Longer than any site lets a job run.
_ASKED_FOR_S = 45 * _DAY_S
# The controller holds its records back while slurmdbd is down.
_DATABASE_LAG_S = _DAY_S
# Between a node's clock and the controller's.
_SKEW_S = 30
# What a step sees of these is only that its tasks were killed.
_IMPOSED = ("TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED", "DEADLINE", "REQUEUED")


def unaccounted(folder: UserFolder) -> list[Row]:
    """`started_at` is in Unix seconds."""
    names = ["started_at", "run_id", "cluster", "job_id", "step_id", "state", "accounting"]
    runs = segments.read_runs(folder, names)
    runs = runs.set_column(0, "started_at", runs["started_at"].cast(pa.int64()))
    is_due = pc.field("accounting").is_null() & pc.field("started_at").is_valid()
    is_due &= pc.field("job_id").is_valid() & pc.field("cluster").is_valid()
    is_due &= pc.field("started_at") > int((time.time() - _ASKED_FOR_S) * 1e6)
    return [
        run | {"started_at": run["started_at"] / 1e6} for run in runs.filter(is_due).to_pylist()
    ]


def record_of(run: Row, records: Iterable[JobRecord]) -> JobRecord | None:
    """Ids are reused and jobs requeued, so it is the one that was running as the run began."""

    def distance_s(record: JobRecord) -> float:
        began = float(run["started_at"])
        ended = record.ended + 1 if record.ended and record.state in ENDED else began
        return max(0.0, (record.started or float("inf")) - began, began - ended)

    nearest = min(records, key=lambda r: (distance_s(r), -(r.started or 0)), default=None)
    return nearest if nearest and distance_s(nearest) <= _SKEW_S else None


def final_state(own: str | None, step: str | None, job: str) -> str | None:
    if step == "OUT_OF_MEMORY":
        return step
    if own == "COMPLETED" or step in ("COMPLETED", "FAILED"):
        return own or step
    # Without the step's record, a failure may have come long before the job's end.
    if job in _IMPOSED and (step or own != "FAILED"):
        return job
    return own or step


def _amendment(run: Row, job: JobRecord, source: str) -> Row:
    step = job.steps.get(run["step_id"])
    limit = {"time_limit_s": job.time_limit_s} if job.time_limit_s else {}
    return limit | {
        "accounting": source,
        "state": final_state(run["state"], step.state if step else None, job.state),
        "energy_j": step.energy_j if step else None,
        "job_state": job.state,
        "job_elapsed_s": job.ended - job.started if job.ended and job.started else None,
        "job_memory_bytes": job.memory_bytes,
        "job_energy_j": job.energy_j,
    }


def _account(cluster: str, runs: list[Row], ways: dict[str, Source]) -> dict[str, Row]:
    amendments, is_answered = {}, False
    for source, ask in ways.items():
        by_id = defaultdict(list)
        try:
            for record in ask(cluster, sorted({run["job_id"] for run in runs})):
                by_id[record.job_id].append(record)
            is_answered = True
        except PerFlowError as error:
            logger.warning("no accounting of %s from %s: %s", cluster, source, error)
            is_answered = False
        found = [(run, record_of(run, by_id[run["job_id"]])) for run in runs]
        for run, job in found:
            if job and job.state in ENDED:
                amendments[run["run_id"]] = _amendment(run, job, source)
        if not (runs := [run for run, job in found if not job]):
            break
    # Slurm has forgotten these, so asking again is no use.
    given_up = time.time() - (0 if "scontrol" in ways else _DATABASE_LAG_S)
    for run in runs if is_answered else ():
        if run["started_at"] < given_up:
            amendments[run["run_id"]] = {"accounting": "none"}
    return amendments


def join_accounting(folder: UserFolder) -> int:
    """Returns how many runs got theirs. What Slurm cannot say now is asked for the next time."""
    by_cluster = defaultdict(list)
    for run in unaccounted(folder):
        by_cluster[run["cluster"]].append(run)
    if not by_cluster:
        return 0
    try:
        local = local_cluster()
    except PerFlowError as error:
        logger.info("Slurm cannot be asked from here: %s", error)
        return 0
    amendments: dict[str, Row] = {}
    for cluster, runs in by_cluster.items():
        amendments |= _account(cluster, runs, sources(local, cluster))
    segments.amend(folder, amendments)
    return sum("job_state" in row for row in amendments.values())
