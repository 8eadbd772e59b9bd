"""Reads the facts of a step that are soon gone: its cgroup's, and the controller's."""

import json
import shlex
from contextlib import suppress

from perflow.collect.host import memory_facts
from perflow.collect.step import Step
from perflow.slurm.job import count_cpus, query_job
from perflow.store.schema import FORMAT_VERSION, Row
from perflow.tables.catalog import NODE_TABLES

_KEPT = "step.job"
_MIB = 1 << 20


def _script_command(step: Step, submitted: str) -> str:
    """squeue has the script's path, and its arguments without their quotes. The step has those."""
    arguments = step.entries.get("argument", [])[1:]
    path = submitted.removesuffix("".join(f" {argument}" for argument in arguments))
    if arguments and path == submitted:  # one of the two was cut short
        path = submitted.partition(" ")[0]
    path, *kept = step.kept_arguments(None, [path, *arguments])
    return " ".join([path, *map(shlex.quote, kept)])


def _ask(step: Step) -> Row:
    nodes, cpus = count_cpus(step.text("SLURM_JOB_CPUS_PER_NODE") or "")
    memory_mb = step.number("memory_mb") or step.number("job_memory_mb") or 0
    facts = {
        "cluster": step.text("SLURM_CLUSTER_NAME"),
        "job_id": step.number("job_id"),
        "array_job_id": step.number("SLURM_ARRAY_JOB_ID"),
        "array_task_id": step.number("SLURM_ARRAY_TASK_ID"),
        "restart": step.restart,
        "account": step.text("SLURM_JOB_ACCOUNT"),
        "partition": step.text("SLURM_JOB_PARTITION"),
        "job_name": step.text("SLURM_JOB_NAME"),
        "job_nodes": nodes,
        "job_cpus": cpus,
        "mem_limit_bytes": memory_mb * _MIB if 0 < memory_mb < 1 << 40 else None,
    } | memory_facts(step.entries.get("cgroup", []))
    # One node asks the controller, however many the step has.
    if not step.number("node_index"):
        job = query_job(step.text("slurm_bin") or "", step.number("job_id") or 0)
        script = job.pop("command", None)
        # Late delivery may meet the next attempt, or another job with the same id.
        if job.get("restart", 0) > step.restart:
            facts["slurm_ending"] = "REQUEUED"
        elif job.get("submitted_ns", 0) <= (step.number("started_ns") or 0) + 5e9:
            facts |= job
            if script and step.text("step_id") == "batch":
                facts["command"] = _script_command(step, script)
    return facts


def job_facts(step: Step) -> Row:
    """Columns of a node file's `step`. The first answer is kept, for a delivery that comes late."""
    path = step.folder / _KEPT
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        kept = json.loads(path.read_bytes())
        if kept["format"] == FORMAT_VERSION and kept["facts"].keys() <= NODE_TABLES["step"].keys():
            return dict(kept["facts"])
    facts = _ask(step)
    with suppress(OSError):
        path.write_text(json.dumps({"format": FORMAT_VERSION, "facts": facts}))
    return facts
