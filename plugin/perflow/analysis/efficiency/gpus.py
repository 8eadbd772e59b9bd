"""The GPUs that jobs held, and how busy they were."""

from dataclasses import dataclass

from perflow.analysis.query import Connection, select


@dataclass(frozen=True)
class JobGpu:
    run_id: str  # one of its job's
    held_s: float
    busy_s: float | None
    is_used: bool | None


@dataclass(frozen=True)
class GpuUse:
    """Of one job. A GPU of which it is not known counts as used."""

    held: int
    used: int
    held_s: float  # of those whose busy time is known
    busy_s: float


def gpus_by_run(connection: Connection, run_ids: list[str]) -> dict[str, list[JobGpu]]:
    found: dict[str, list[JobGpu]] = {}
    rest = "FROM job_gpus WHERE run_id IN (SELECT unnest(?::VARCHAR[]))"
    for gpu in select(connection, JobGpu, rest, run_ids):
        found.setdefault(gpu.run_id, []).append(gpu)
    return found


def gpu_use(gpus: list[JobGpu]) -> GpuUse | None:
    known = [gpu for gpu in gpus if gpu.busy_s is not None]
    used = sum(gpu.is_used is not False for gpu in gpus)
    times_s = sum(gpu.held_s for gpu in known), sum(gpu.busy_s or 0 for gpu in known)
    return GpuUse(len(gpus), used, *times_s) if gpus else None
