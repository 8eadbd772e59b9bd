"""Finds the caller's running jobs, and asks what one is doing."""

from perflow.analysis.live import LiveRun, live_runs
from perflow.collect.delivery import local_spools
from perflow.collect.live_probe import probe, running_steps
from perflow.errors import PerFlowError
from perflow.slurm.live import ask_nodes, find_job, split_job
from perflow.store.paths import Store


def has_local_run() -> bool:
    return bool(running_steps(local_spools(), None, None))


def look_at(selector: str | None, window_s: int, top: int) -> tuple[str | None, list[LiveRun]]:
    """The job's name and its runs. Without a selector: a `perflow run` here, or the only job."""
    name, step = split_job(selector) if selector is not None else (None, None)
    if name is None and (local := running_steps(local_spools(), None, None)):
        answers = [probe(local, window_s)]
    else:
        job = find_job(name)
        name, answers = job.name, ask_nodes(job, "live_probe", str(window_s))
    for answer in answers:
        answer["processes"] = [p for p in answer["processes"] if step in (None, p["step"])]
    runs = live_runs(Store.locate().own, answers, window_s, top)
    if not runs:
        what = f"job {selector or name}" if name else "your `perflow run`"
        raise PerFlowError(f"no profiled process is running in {what}. A job needs --perflow.")
    return name, runs
