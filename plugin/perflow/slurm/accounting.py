"""The ways to ask Slurm about ended jobs, the best first."""

import json
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec

from perflow.errors import PerFlowError
from perflow.slurm.commands import Cluster, answer_of, plain_environment
from perflow.slurm.records import (
    SACCT_FIELDS,
    JobRecord,
    StepRecord,
    parse_sacct,
    parse_scontrol,
)

Source = Callable[[str, list[int]], list[JobRecord]]  # takes a cluster and its job ids

_JOBS_PER_QUESTION = 500
_TIMEOUT_S = 120


def _in_parts(job_ids: list[int]) -> list[list[str]]:
    words = [*map(str, job_ids)]
    return [words[i : i + _JOBS_PER_QUESTION] for i in range(0, len(words), _JOBS_PER_QUESTION)]


def _pyslurm(cluster: str, job_ids: list[int]) -> list[JobRecord]:
    """It has only the last record of a job that was requeued."""
    records = []
    for part in _in_parts(job_ids):
        try:
            result = subprocess.run(
                [sys.executable, "-P", "-m", "perflow.slurm.library", cluster, *part],
                env=plain_environment(),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise PerFlowError(f"pyslurm gave no answer in {_TIMEOUT_S} s.") from None
        if result.returncode:
            said = result.stderr.strip().rpartition("\n")[2]
            raise PerFlowError(f"pyslurm failed: {said}. Its release must be that of Slurm.")
        for job in json.loads(result.stdout):
            steps = {name: StepRecord(**step) for name, step in job.pop("steps").items()}
            records.append(JobRecord(**job, steps=steps))
    return records


def _sacct(cluster: str, job_ids: list[int]) -> list[JobRecord]:
    options = "--noheader", "--parsable2", "--duplicates", "--noconvert", f"--format={SACCT_FIELDS}"
    return [
        record
        for part in _in_parts(job_ids)
        for record in parse_sacct(
            answer_of(
                "sacct",
                *options,
                f"--clusters={cluster}",
                f"--jobs={','.join(part)}",
                timeout_s=_TIMEOUT_S,
            )
        )
    ]


def _scontrol(cluster: str, job_ids: list[int]) -> list[JobRecord]:
    """One request for all jobs, as a plain squeue makes."""
    return parse_scontrol(answer_of("scontrol", "--all", "show", "job"))


def sources(local: Cluster, cluster: str) -> dict[str, Source]:
    """For the jobs of `cluster`, which may be another that shares the database."""
    if not local.has_database:
        return {"scontrol": _scontrol} if cluster == local.name else {}
    return ({"pyslurm": _pyslurm} if find_spec("pyslurm") else {}) | {"sacct": _sacct}
