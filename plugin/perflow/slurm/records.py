"""Parses the accounting records of ended jobs, from sacct's output or scontrol's."""

import re
from dataclasses import dataclass, field

from perflow.slurm.job import parse_duration

# The states that a job's record does not leave. A requeued job starts another record.
ENDED = (
    "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED",
    "DEADLINE", "BOOT_FAIL", "REQUEUED",
)  # fmt: skip
SACCT_FIELDS = "JobIDRaw,State,Start,End,Timelimit,ReqTRES,ConsumedEnergyRaw"
# Slurm's own marks for "no value" are the largest numbers of their types.
_MOST_JOULES = 2**62


@dataclass(frozen=True)
class StepRecord:
    state: str
    energy_j: float | None


@dataclass(frozen=True)
class JobRecord:
    """Instants are Unix seconds."""

    job_id: int
    state: str
    started: int | None
    ended: int | None
    time_limit_s: float | None
    memory_bytes: int | None
    energy_j: float | None = None
    steps: dict[str, StepRecord] = field(default_factory=dict)


def joules(value: int | None) -> float | None:
    """A site without an energy plugin records 0."""
    return float(value) if value and value < _MOST_JOULES else None


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,20}", text) else None


def _memory_bytes(resources: str) -> int | None:
    match = re.search(r"(?:^|,)mem=([0-9]{1,12}(?:\.[0-9]+)?)([KMGTP]?)(?:,|$)", resources)
    if not match:
        return None
    size = round(float(match[1]) * 1024 ** ("KMGTP".index(match[2] or "M") + 1))
    return size if 0 < size < 2**63 else None


def parse_sacct(output: str) -> list[JobRecord]:
    """Lines of SACCT_FIELDS. A job's steps follow it."""
    jobs: list[JobRecord] = []
    for line in output.splitlines():
        cells = line.split("|")
        if len(cells) != len(SACCT_FIELDS.split(",")):
            continue
        name, state, start, end, limit, resources, energy = cells
        job, _, step = name.partition(".")
        job_id, energy_j = _number(job), joules(_number(energy))
        state = state.partition(" ")[0]  # CANCELLED by 1000
        if step and jobs and jobs[-1].job_id == job_id:
            jobs[-1].steps[step] = StepRecord(state, energy_j)
        elif job_id and not step:
            span = _number(start), _number(end)
            jobs.append(
                JobRecord(
                    job_id, state, *span, parse_duration(limit), _memory_bytes(resources), energy_j
                )
            )
    return jobs


def parse_scontrol(output: str) -> list[JobRecord]:
    """`scontrol show job`. The controller keeps neither steps that have ended, nor energy."""
    jobs = []
    for text in re.split(r"^(?=JobId=)", output, flags=re.MULTILINE):
        # The first line has the job's name, and the last ones its command: any text.
        head, _, rest = text.partition("\n   UserId=")
        facts = dict(reversed(re.findall(r"(?<=\s)(\w+)=(\S*)", rest)))
        if "JobState" in facts and (job_id := _number(head[len("JobId=") :].partition(" ")[0])):
            span = _number(facts.get("StartTime", "")), _number(facts.get("EndTime", ""))
            limit_s = parse_duration(facts.get("TimeLimit", ""))
            memory = _memory_bytes(facts.get("ReqTRES") or facts.get("TRES", ""))
            jobs.append(JobRecord(job_id, facts["JobState"], *span, limit_s, memory))
    return jobs
