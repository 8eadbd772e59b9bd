"""Finds a running job, and has each of its nodes look at its spool."""

import json
import logging
import os
import re
import sys
from collections import defaultdict
from dataclasses import dataclass

from perflow.config import site_config
from perflow.errors import PerFlowError, UsageError
from perflow.slurm.commands import answer_of, run_slurm
from perflow.store.schema import Row

logger = logging.getLogger(__name__)

LINE_START = "@"  # of what a node has to say, among whatever else its task prints
_JOB = re.compile(r"(\d{1,10}(?:_\d{1,10}|\+\d{1,5})?)(?:\.(\w+))?", re.ASCII)


@dataclass(frozen=True)
class RunningJob:
    job_id: int
    name: str  # as Slurm spells it
    nodes: int


def split_job(selector: str) -> tuple[str, str | None]:
    """A job as Slurm spells it, and any step."""
    if not (match := _JOB.fullmatch(selector.strip())):
        raise UsageError(f'"{selector}" names no job. Give one such as 12, 12.0, 12_3 or 12+1.')
    return match[1], match[2] and match[2].lower()


def find_job(name: str | None) -> RunningJob:
    """Without a name, the caller's only running job."""
    chosen = [f"--jobs={name}"] if name else [f"--user={os.geteuid()}"]
    result = run_slurm("squeue", "--noheader", "--array", "--format=%A %i %D %U %T", *chosen)
    if result.returncode and "Invalid job id" not in result.stderr:
        raise PerFlowError(f"squeue failed: {result.stderr.strip()}")
    listed = [line.split() for line in result.stdout.splitlines()]
    running = [job for job in listed if job[4:] == ["RUNNING"]]
    if len(running) > 1:
        names = ", ".join(job[1] for job in running[:20])
        raise UsageError(f"{len(running)} jobs are running ({names}). Name one.")
    if not running:
        if not name:
            raise PerFlowError("none of your jobs is running. `perflow list` shows those that ran.")
        if listed:
            raise PerFlowError(f"job {name} is {listed[0][4].lower()}. Ask while it is running.")
        raise PerFlowError(f"job {name} is not running. If it ran, see `perflow report {name}`.")
    job_id, spelled, nodes, owner, _ = running[0]
    if int(owner) != os.geteuid():
        raise PerFlowError(f"job {spelled} is another user's. Only they can read its spools.")
    return RunningJob(int(job_id), spelled, int(nodes))


def own_running_jobs() -> list[list[str]]:
    """Of each: its id as Slurm spells it, its time so far, its limit, its nodes and its name."""
    chosen = f"--user={os.geteuid()}", "--states=RUNNING", "--sort=-S"
    answer = answer_of(
        "squeue", "--noheader", "--array", "--format=%i %M %l %D %j", *chosen, timeout_s=10
    )
    rows = (line.split(" ", 4) for line in answer.splitlines())
    return [row for row in rows if len(row) == 5 and _JOB.fullmatch(row[0])]


def ask_nodes(job: RunningJob, module: str, argument: str) -> list[Row]:
    """Run a module of perflow.collect on each, in a step that overlaps the job's."""
    config = site_config()
    result = run_slurm(
        "srun",
        *(f"--jobid={job.job_id}", f"--nodes={job.nodes}", f"--ntasks={job.nodes}"),
        *("--ntasks-per-node=1", "--cpus-per-task=1", "--overlap", "--gres=none", "--mpi=none"),
        *("--job-name=perflow-live", "--chdir=/", "--label", "--time=2", "--perflow=off"),
        *(config["python"] or sys.executable, "-I", "-m", f"perflow.collect.{module}"),
        *(config["spool"], str(job.job_id), argument),
    )
    pieces = defaultdict(list)
    for line in result.stdout.split("\n"):
        if match := re.fullmatch(rf" *(\d+): {LINE_START}(.*)", line):
            pieces[match[1]].append(match[2])
    answers = []
    for lines in pieces.values():
        try:
            answers.append(json.loads("".join(lines)))
        except ValueError:
            continue
    said = " ".join(result.stderr.splitlines()[-2:])
    if not answers:
        raise PerFlowError(f"no node of job {job.name} answered. srun said: {said}")
    if len(answers) < job.nodes:
        logger.warning("only %d of %d nodes answered. srun said: %s", len(answers), job.nodes, said)
    return answers
