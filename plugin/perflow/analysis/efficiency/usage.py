"""What a job held and used, over all of its steps."""

import math
import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from perflow.analysis.efficiency.gpus import GpuUse, gpu_use, gpus_by_run
from perflow.analysis.efficiency.jobs import Job
from perflow.analysis.query import Connection, fetch
from perflow.model.peak_memory import peak_of_lives

N = TypeVar("N", int, float)

# Slurm's own start and end of a job, which are in none of its steps.
_OVERHEAD_S = 5
# Between the clocks of a job's nodes.
_SKEW_US = 10**6
# A site leaves brief steps out. One such as `srun hostname` does not make a job's need unknown.
_BRIEF_STEP_US = 2 * 10**6
_SRUN_OPTIONS = {
    "--cpus-per-task": re.compile(r" (-c ?|--cpus-per-t[a-z]*[= ])\d"),
    "--mem": re.compile(r" --mem(-per-cpu)?[= ]\d"),
}


@dataclass(frozen=True)
class Request:
    """Memory is for one node."""

    nodes: int | None
    cpus: int | None
    memory_bytes: int | None
    time_s: float | None
    gpus: int | None = None  # on all nodes


@dataclass(frozen=True)
class Shape:
    """The most that a job's steps kept busy at one time."""

    cores: int
    tasks: int
    tasks_per_node: int
    cores_per_task: int
    burst_s: float  # how much longer it would take on just those cores


@dataclass(frozen=True)
class Usage:
    job: Job
    state: str | None  # a failed step counts, though its script went on
    request: Request
    threads_per_core: int
    cpu_s: float | None
    shape: Shape | None
    memory_bytes: int | None  # on the fullest node
    process_bytes: int  # the largest resident size, which has a process's mapped files too
    srun_options: frozenset[str] | None  # the sizes that its sruns set themselves, if that is known
    has_steps_side_by_side: bool
    gap: str | None  # why a part of the job was not seen
    gpus: GpuUse | None = None


@dataclass(frozen=True)
class _Run:
    run_id: str
    kind: str
    step_id: str | None
    state: str | None
    began_us: int
    ended_us: int
    only_launched: bool
    lacks_nodes: bool
    is_heterogeneous: bool
    is_partly_seen: bool
    is_batch_job: bool | None
    job_nodes: int | None
    job_cpus: int | None
    mem_limit_bytes: int | None
    job_elapsed_s: float | None

    @property
    def is_script(self) -> bool:
        return self.step_id in ("batch", "interactive")


@dataclass(frozen=True)
class _Host:
    run_id: str
    host: str
    peak_memory_bytes: int | None
    threads_per_core: int
    tasks: int
    cpu_s: float | None
    process_bytes: int | None
    busy_cores: int | None
    task_cores: int | None
    burst_s: float


@dataclass(frozen=True)
class _Srun:
    run_id: str
    began_us: int
    ended_us: int
    command: str | None


_Part = tuple[_Run, _Host]  # a run on one of its nodes


def _peak(parts: Iterable[_Part], value: Callable[[_Host], int | None]) -> int:
    """Runs that overlap in time add up."""
    return peak_of_lives((run.began_us, run.ended_us, value(host)) for run, host in parts) or 0


def _by_host(parts: list[_Part]) -> Iterable[list[_Part]]:
    groups = defaultdict(list)
    for part in parts:
        groups[part[1].host].append(part)
    return groups.values()


def _memory_bytes(parts: list[_Part]) -> int | None:
    """An mpirun's memory and its script's are of one step, so they do not add up."""
    if not parts or any(host.peak_memory_bytes is None for _, host in parts):
        return None
    without_mpirun = [(run, host) for run, host in parts if run.kind != "mpirun"]
    without_script = [(run, host) for run, host in parts if not run.is_script]
    return max(
        _peak(own, lambda host: host.peak_memory_bytes)
        for own in (*_by_host(without_mpirun), *_by_host(without_script))
    )


def _shape(parts: list[_Part], cpu_s: float, elapsed_s: float) -> Shape | None:
    parts = [(run, host) for run, host in parts if not run.only_launched and host.tasks]
    if not parts or any(host.busy_cores is None for _, host in parts):
        return None
    # A script that works before or after its steps only waits while they run.
    sides = [[part for part in parts if part[0].is_script == side] for side in (True, False)]
    cores = max(_peak(side, lambda host: host.busy_cores) for side in sides)
    # Slurm gives a job no more nodes than tasks.
    nodes = len({host.host for _, host in parts})
    tasks = max(nodes, *(_peak(side, lambda host: host.tasks) for side in sides))
    bursts_s: dict[str, float] = defaultdict(float)
    for run, host in parts:
        bursts_s[run.run_id] = max(bursts_s[run.run_id], host.burst_s)
    # Brief processes use cores without being sampled.
    cores = max(1, cores, math.ceil(cpu_s / (elapsed_s or 1) - 0.2))
    return Shape(
        cores,
        tasks,
        max(_peak(own, lambda host: host.tasks) for side in sides for own in _by_host(side)),
        max(math.ceil(cores / tasks), *(host.task_cores or 1 for _, host in parts)),
        sum(bursts_s.values()),
    )


def _has_unseen_steps(runs: list[_Run], sruns: list[_Srun]) -> bool:
    steps = [run for run in runs if not run.is_script]
    if not any(run.is_script for run in runs):
        numbers = {int(run.step_id) for run in steps if run.step_id and run.step_id.isdecimal()}
        return len(numbers) <= max(numbers, default=-1)
    # Each srun, as it ends, takes one of the steps that lay within its life.
    to_end = sorted(steps, key=lambda run: -run.ended_us)
    starts: list[int] = []
    for srun in sorted(sruns, key=lambda srun: srun.ended_us):
        while to_end and to_end[-1].ended_us <= srun.ended_us + _SKEW_US:
            insort(starts, to_end.pop().began_us)
        if (place := bisect_left(starts, srun.began_us - _SKEW_US)) < len(starts):
            del starts[place]
        elif srun.ended_us - srun.began_us > _BRIEF_STEP_US:
            return True
    return False


def _without_mpiruns(sruns: list[_Srun], runs: list[_Run]) -> list[_Srun]:
    """Leaves out each srun with which an mpirun started its daemons."""
    spans = [(run.began_us, run.ended_us) for run in runs if run.kind == "mpirun"]
    return [srun for srun in sruns if not any(a <= srun.began_us <= b for a, b in spans)]


def _srun_options(sruns: list[_Srun]) -> frozenset[str] | None:
    commands = [srun.command for srun in sruns if srun.command]
    if len(commands) < len(sruns):
        return None
    return frozenset(
        name for name, form in _SRUN_OPTIONS.items() if any(map(form.search, commands))
    )


def _is_script_unseen(job: Job, runs: list[_Run]) -> bool:
    if job.job_id is None or any(run.is_script for run in runs):
        return False
    if any(run.job_elapsed_s is not None for run in runs):  # Slurm says how long the whole took
        return job.elapsed_s > _OVERHEAD_S + sum(r.ended_us - r.began_us for r in runs) / 1e6
    return not any(run.is_batch_job is False for run in runs)


def _gap(job: Job, runs: list[_Run], hosts: int, nodes: int, sruns: list[_Srun]) -> str | None:
    if any(run.is_heterogeneous for run in runs):
        return "it is a component of a heterogeneous job"
    if _is_script_unseen(job, runs):
        return "its script is still running, or was not profiled with `sbatch --perflow`"
    if any(run.lacks_nodes for run in runs):
        return "some of its nodes have not reported"
    if any(run.is_partly_seen for run in runs):
        return "PerFlow stopped watching it before its end"
    if _has_unseen_steps(runs, sruns):
        return "some of its steps were not profiled"
    if hosts < nodes:
        return f"nothing was seen to run on {nodes - hosts} of its {nodes} nodes"
    return "it was requeued, and may have gone on from a checkpoint" if job.restart else None


def _state(job: Job, runs: list[_Run]) -> str | None:
    states = [job.state, *(run.state for run in runs)]
    for state in ("OUT_OF_MEMORY", "TIMEOUT"):
        if state in states:
            return state
    return next((state for state in states if state not in (None, "COMPLETED")), job.state)


def most(values: Iterable[N | None]) -> N | None:
    """The largest of those that are known."""
    return max((value for value in values if value is not None), default=None)


def _usage(
    job: Job, runs: list[_Run], parts: list[_Part], sruns: list[_Srun], gpus: GpuUse | None
) -> Usage:
    nodes = most(run.job_nodes for run in runs)
    memory_bytes = most(run.mem_limit_bytes for run in runs)
    if job.memory_bytes and nodes:  # a step's limit may be only its share of the job's
        memory_bytes = max(memory_bytes or 0, job.memory_bytes // nodes)
    spent = [host.cpu_s for _, host in parts if host.cpu_s is not None]
    steps = [run for run in runs if not run.is_script]
    return Usage(
        job=job,
        state=_state(job, runs),
        request=Request(
            nodes,
            most(r.job_cpus for r in runs),
            memory_bytes,
            job.time_limit_s,
            gpus.held if gpus else None,
        ),
        threads_per_core=most(host.threads_per_core for _, host in parts) or 1,
        cpu_s=sum(spent) if spent else None,
        shape=_shape(parts, sum(spent), job.elapsed_s),
        memory_bytes=_memory_bytes(parts),
        process_bytes=most(host.process_bytes for _, host in parts) or 0,
        srun_options=_srun_options(sruns),
        has_steps_side_by_side=(peak_of_lives((r.began_us, r.ended_us, 1) for r in steps) or 0) > 1,
        gap=_gap(job, runs, len({host.host for _, host in parts}), nodes or 1, sruns),
        gpus=gpus,
    )


def measure(connection: Connection, jobs: list[Job]) -> dict[str, Usage]:
    """By each job's key."""
    run_ids = [run_id for job in jobs for run_id in job.run_ids]
    runs = {run.run_id: run for run in fetch(connection, _Run, "runs_of_jobs", runs=run_ids)}
    hosts, sruns = defaultdict(list), defaultdict(list)
    for host in fetch(connection, _Host, "hosts_of_jobs", runs=run_ids):
        hosts[host.run_id].append(host)
    scripts = [run.run_id for run in runs.values() if run.is_script]
    for srun in fetch(connection, _Srun, "sruns_of_jobs", runs=scripts) if scripts else ():
        sruns[srun.run_id].append(srun)
    usages, gpus = {}, gpus_by_run(connection, run_ids)
    for job in jobs:
        own = [runs[run_id] for run_id in job.run_ids]
        parts = [(run, host) for run in own for host in hosts[run.run_id]]
        launches = _without_mpiruns([srun for run in own for srun in sruns[run.run_id]], own)
        held = gpu_use([gpu for run_id in job.run_ids for gpu in gpus.get(run_id, ())])
        usages[job.key] = _usage(job, own, parts, launches, held)
    return usages
