"""The facts of a job that only Slurm's controller has."""

import os
import re
import subprocess

from perflow.store.schema import Row

# The command comes last, since it may hold the separator.
_FIELDS = (
    "JobID",
    "State",
    "Reason",
    "TimeLimit",
    "SubmitTime",
    "HetJobID",
    "HetJobOffset",
    "Account",
    "RestartCnt",
    "BatchFlag",
    "Command",
)
_TIMEOUT_S = 2


def count_cpus(per_node: str) -> tuple[int | None, int | None]:
    """Nodes and CPUs, from SLURM_JOB_CPUS_PER_NODE: 72(x2),36."""
    groups = [re.fullmatch(r"(\d{1,5})(?:\(x(\d{1,6})\))?", group) for group in per_node.split(",")]
    pairs = [(int(group[1]), int(group[2] or 1)) for group in groups if group]
    if len(pairs) < len(groups):
        return None, None
    return sum(nodes for _, nodes in pairs), sum(cpus * nodes for cpus, nodes in pairs)


def parse_duration(text: str) -> float | None:
    """Seconds, from squeue's [DAYS-][HOURS:]MINUTES:SECONDS. None for UNLIMITED and the like."""
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)
    if not match:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)


def _ending(state: str, reason: str) -> str | None:
    """Why Slurm is ending the job. While its steps stop it says COMPLETING, whatever the cause."""
    if reason in ("TimeLimit", "DeadLine"):
        return "TIMEOUT"
    if state in ("TIMEOUT", "CANCELLED", "OUT_OF_MEMORY", "PREEMPTED", "NODE_FAIL"):
        return state
    return "CANCELLED" if state == "COMPLETING" and reason == "None" else None


def parse_job(output: str, job_id: int) -> Row:
    for line in output.splitlines():
        job = dict(zip(_FIELDS, line.split("|", len(_FIELDS) - 1), strict=False))
        if len(job) < len(_FIELDS) or job["JobID"] != str(job_id):
            continue  # another task of its array
        number = {key: int(value) for key, value in job.items() if value.isdecimal()}
        facts = {
            "slurm_ending": _ending(job["State"], job["Reason"]),
            "time_limit_s": parse_duration(job["TimeLimit"]),
            "submitted_ns": number.get("SubmitTime", 0) * 10**9 or None,
            "het_job_id": number.get("HetJobID"),
            "het_job_offset": number.get("HetJobOffset"),
            "account": job["Account"],
            "restart": number.get("RestartCnt"),
            "is_batch_job": number["BatchFlag"] > 0 if "BatchFlag" in number else None,
            "command": job["Command"],
        }
        return {key: value for key, value in facts.items() if value not in (None, "", "(null)")}
    return {}


def query_job(slurm_bin: str, job_id: int) -> Row:
    """Columns of a node file's `step`. None of them, if the controller is slow to answer."""
    columns = ",".join(f"{field}:|" for field in _FIELDS).removesuffix("|")
    squeue = os.path.join(slurm_bin, "squeue")
    environment = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        result = subprocess.run(
            [squeue, "--noheader", "--states=all", f"--jobs={job_id}", f"--Format={columns}"],
            env=environment | {"SLURM_TIME_FORMAT": "%s"},
            capture_output=True,
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return parse_job(os.fsdecode(result.stdout), job_id)
