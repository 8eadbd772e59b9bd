"""Writes a step's node files: one for the step, and one for each mpirun that ran in it."""

from collections import defaultdict

from perflow.collect.binaries import Binary, keep_binaries
from perflow.collect.host import host_facts, memory_facts
from perflow.collect.images import Image, assign_ranks, end_with_tasks, read_images
from perflow.collect.step import Step
from perflow.collect.tables import NodeTables
from perflow.errors import UsageError
from perflow.grammar import Spec, parse_spec
from perflow.slurm.job import count_cpus, query_job
from perflow.store.nodefile import part_name, write_node
from perflow.store.paths import UserFolder
from perflow.store.schema import Row

_MIB = 1 << 20


def _recorded_spec(text: str) -> Spec:
    try:
        return parse_spec(text)
    except UsageError:
        return parse_spec("")


def write_part(
    folder: UserFolder, facts: Row, images: list[Image], tasks: list[Row]
) -> list[Binary]:
    """Write one node file, and return the binaries that its samples are in."""
    spec = _recorded_spec(facts["spec"])
    assign_ranks(images)
    with write_node(
        folder, facts["run_id"], part_name(facts["host"], facts.get("step_id"))
    ) as node:
        tables = NodeTables(node, spec.events)
        tables.add_images(images)
        node.add_rows("task", tasks)
        settings = {
            "events": tables.events,
            "tag": spec.tag,
            "unwind": spec.unwind,
            "requested_hz": images[0].hz if images else spec.hz,
        }
        node.add_rows("step", [facts | settings])
    return tables.tree.sampled()


def _job_facts(step: Step) -> Row:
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
        if job.get("submitted_ns", 0) <= (step.number("started_ns") or 0) + 5e9:
            facts |= job
            if script and step.text("step_id") == "batch":
                facts["command"] = script
    return facts


def _step_facts(step: Step, tasks: list[Row]) -> Row:
    facts = {
        "kind": "step" if step.in_slurm else "local",
        "step_id": step.text("step_id"),
        "host": step.host,
        "command": step.command,
        "spec": step.text("spec") or "",
        "nodes": 1 if step.text("step_id") == "batch" else step.number("nodes") or 1,
        # A batch script is one task, whatever number the job asked for.
        "tasks": 1 if step.text("step_id") == "batch" else step.number("tasks"),
        "cpus": step.number("cpus"),
        "started_ns": min(
            (task["started_ns"] for task in tasks), default=step.number("started_ns")
        ),
        "ended_ns": max((task["ended_ns"] for task in tasks), default=None),
    }
    return facts | host_facts() | (_job_facts(step) if step.in_slurm else {})


def collect_step(step: Step) -> list[str]:
    """Returns the ids of the runs, the step's own first."""
    tasks = step.tasks()
    facts = _step_facts(step, tasks)
    images, unreadable = read_images(step.spool_files())
    end_with_tasks(images, tasks)

    # A step that mpirun made for its daemons is no run of its own.
    own_launch = step.text("PERFLOW_LAUNCH")
    by_launch: dict[str | None, list[Image]] = defaultdict(list, {own_launch: []})
    for image in images:
        by_launch[(image.launch or own_launch) if step.in_slurm else None].append(image)

    folder = step.store.own.prepare()
    sampled: dict[Binary, None] = {}
    for launch, members in by_launch.items():
        part = facts | {
            "run_id": step.run_id(launch),
            "lost_processes": unreadable if launch == own_launch else 0,
        }
        if launch:
            part["kind"] = "mpirun"
        elif step.in_slurm:
            part["launched_others"] = len(by_launch) > 1 or any(m.row["role"] for m in members)
        sampled |= dict.fromkeys(write_part(folder, part, members, [] if launch else tasks))
    keep_binaries(folder, list(sampled), (step.number("binaries_mb") or 0) * _MIB)
    return [step.run_id(launch) for launch in by_launch]
