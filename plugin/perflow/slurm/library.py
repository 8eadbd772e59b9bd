"""Asks slurmdbd through pyslurm: `python -m perflow.slurm.library CLUSTER JOB...` prints JSON.

It is a process of its own, since libslurm exits on a configuration or release that it dislikes.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from importlib import import_module
from typing import Any

from perflow.slurm.records import JobRecord, StepRecord, joules

_MIB = 1 << 20
_MEMORY, _ENERGY = "2", "3"  # the ids of Slurm's trackable resources
_NO_VALUE = 0xFFFFFFFE
_STEP_NAMES = {0xFFFFFFFB: "batch", 0xFFFFFFFC: "extern", 0xFFFFFFFA: "interactive"}


def _limit_s(minutes: object) -> float | None:
    return 60.0 * minutes if isinstance(minutes, int) and 0 < minutes < _NO_VALUE else None


def _amount(resources: str | None, kind: str) -> int | None:
    amounts = dict(entry.partition("=")[::2] for entry in (resources or "").split(","))
    return int(amounts[kind]) if amounts.get(kind, "").isdecimal() else None


def _from_dictionaries(pyslurm: Any, cluster: str, job_ids: list[int]) -> Iterator[JobRecord]:
    """Up to release 22.05."""
    for job in pyslurm.slurmdb_jobs().get(jobids=job_ids, clusters=[cluster]).values():
        steps = {
            _STEP_NAMES.get(number, str(number)): StepRecord(
                step["state_str"], joules(_amount(step["tres_alloc_str"], _ENERGY))
            )
            for number, step in job["steps"].items()
        }
        yield JobRecord(
            job["jobid"],
            job["state_str"],
            job["start"] or None,
            job["end"] or None,
            _limit_s(job["timelimit"]),
            (_amount(job["tres_req_str"], _MEMORY) or 0) * _MIB or None,
            joules(_amount(job["tres_alloc_str"], _ENERGY)),
            steps,
        )


def _from_objects(pyslurm: Any, cluster: str, job_ids: list[int]) -> Iterator[JobRecord]:
    wanted = pyslurm.db.JobFilter(ids=job_ids, clusters=[cluster])
    for job in pyslurm.db.Jobs.load(wanted).values():
        steps = {
            str(step.id): StepRecord(step.state, joules(step.stats.consumed_energy))
            for step in job.steps.values()
        }
        # As the controller adds it up: the extern step, where there is one, spans the others.
        counted = [steps["extern"]] if "extern" in steps else steps.values()
        yield JobRecord(
            job.id,
            job.state,
            job.start_time,
            job.end_time,
            _limit_s(job.time_limit),
            (job.memory or 0) * _MIB or None,
            sum(step.energy_j or 0 for step in counted) or None,
            steps,
        )


def main(cluster: str, *job_ids: str) -> None:
    pyslurm = import_module("pyslurm")
    ask = (
        _from_objects if hasattr(getattr(pyslurm, "db", None), "JobFilter") else _from_dictionaries
    )
    print(json.dumps([asdict(job) for job in ask(pyslurm, cluster, [*map(int, job_ids)])]))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:  # its caller goes on to sacct
        sys.exit(f"{type(error).__name__}: {error}")
