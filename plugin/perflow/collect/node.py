"""Writes a step's node files: one for the step, and one for each mpirun that ran in it."""

import os
from collections import defaultdict

from perflow.collect.binaries import BinaryArchiver, archiving_binaries
from perflow.collect.host import host_facts
from perflow.collect.job import job_facts
from perflow.collect.node_tables import NodeTables
from perflow.collect.omissions import omitted_facts
from perflow.collect.process_images import Image, assign_ranks, end_with_tasks, read_images
from perflow.collect.step import Step
from perflow.collect.topology import topology
from perflow.errors import UsageError
from perflow.grammar import Spec, parse_spec
from perflow.store.nodefile import part_name, write_node
from perflow.store.schema import Row

_MIB = 1 << 20


def _recorded_spec(text: str) -> Spec:
    try:
        return parse_spec(text)
    except UsageError:
        return parse_spec("")


def write_part(
    archiver: BinaryArchiver, facts: Row, images: list[Image], tasks: list[Row], suffix: str = ""
) -> None:
    """Write one node file into the archiver's folder, and keep the binaries that it needs.

    `suffix` tells it from others of the same node and step.
    """
    spec = _recorded_spec(facts["spec"])
    assign_ranks(images)
    part, is_delivery = part_name(facts["host"], facts.get("step_id")), facts["kind"] != "import"
    with write_node(
        archiver.folder, facts["run_id"], part + suffix, is_delivery=is_delivery
    ) as node:
        tables = NodeTables(node, spec.events, archiver)
        tables.add_images(images)
        node.add_rows("task", tasks)
        settings = {
            "events": tables.events,
            "tag": spec.tag,
            "unwind": spec.unwind,
            "requested_hz": images[0].hz if images else spec.hz,
        }
        omissions = [why for image in images for why in image.omissions]
        settings["omissions"] = sorted({*facts.get("omissions", []), *omissions})
        if "mem" in spec.switches and facts["kind"] != "import":
            settings["topology"] = topology(facts["host"])
        node.add_rows("step", [facts | settings])


def _step_facts(step: Step, tasks: list[Row]) -> Row:
    facts = {
        "kind": "step" if step.in_slurm else "local",
        "step_id": step.text("step_id"),
        "host": step.host,
        "command": step.command,
        "spec": step.text("spec") or "",
        "automatic": step.is_automatic,
        "nodes": 1 if step.text("step_id") == "batch" else step.number("nodes") or 1,
        # A batch script is one task, whatever number the job asked for.
        "tasks": 1 if step.text("step_id") == "batch" else step.number("tasks"),
        "cpus": step.number("cpus"),
        "started_ns": min(
            (task["started_ns"] for task in tasks), default=step.number("started_ns")
        ),
        "ended_ns": max((task["ended_ns"] for task in tasks), default=None),
    }
    facts |= host_facts() | (job_facts(step) if step.in_slurm else {})
    if step.is_group:  # its processes have the command, and the step may be a script's
        facts |= {"command": None, "cpus": facts["cpus"] or len(os.sched_getaffinity(0))}
    return facts


def _lasted_s(images: list[Image]) -> float:
    rows = [image.row for image in images]
    return (
        float(max(row["ended_ns"] for row in rows) - min(row["started_ns"] for row in rows)) / 1e9
    )


def _by_launch(step: Step, images: list[Image], facts: Row) -> dict[str | None, list[Image]]:
    """The step's own come first. A step that mpirun made for its daemons is no run of its own."""
    own_launch = step.text("PERFLOW_LAUNCH")
    by_launch: dict[str | None, list[Image]] = defaultdict(list, {own_launch: []})
    for image in images:
        by_launch[step.launch_of(image.launch)].append(image)
    for launch, members in list(by_launch.items())[1:]:
        if _lasted_s(members) < step.min_seconds:  # it is only counted, as a brief step is
            del by_launch[launch]
            facts["brief_processes"] = facts.get("brief_processes", 0) + len(members)
            spent_s = sum(image.row["user_s"] + image.row["system_s"] for image in members)
            facts["brief_cpu_s"] = facts.get("brief_cpu_s", 0) + spent_s
    return by_launch


def collect_step(step: Step) -> list[str]:
    """Returns the ids of the runs, the step's own first."""
    tasks = step.tasks()
    facts = _step_facts(step, tasks)
    if tasks and facts["ended_ns"] - facts["started_ns"] < step.min_seconds * 1e9:
        return []
    if step.is_group and not step.spool_files():
        return []
    folder = step.store.own.prepare(step.text("staff_group") or "")
    if (cap_mb := step.number("store_user_mb")) and step.is_in_site_store:
        from perflow.store.retention import check_room  # a slow import, while srun waits

        check_room(folder, cap_mb * _MIB, measures=not step.number("node_index"))
    images, unreadable = read_images(step.spool_files())
    end_with_tasks(images, tasks)
    for row in (image.row for image in images):
        row["arguments"] = step.kept_arguments(row["exe"], row["arguments"])
    pids = {image.row["pid"] for image in images}
    own = omitted_facts(step, has_silent_task=any(task["pid"] not in pids for task in tasks))
    own["lost_processes"] = unreadable
    by_launch = _by_launch(step, images, own)

    # Ranks that do not overlap in time make several groups on one node.
    suffix = step.folder.suffix if step.is_group else ""
    with archiving_binaries(folder, (step.number("binaries_mb") or 0) * _MIB) as archiver:
        for launch, members in by_launch.items():
            part = facts | {"run_id": step.run_id(launch), "lost_processes": 0}
            if launch == step.text("PERFLOW_LAUNCH"):
                part |= own
            if launch:
                part["kind"] = "mpirun"
            elif step.in_slurm:
                part["launched_others"] = len(by_launch) > 1 or any(m.row["role"] for m in members)
            write_part(archiver, part, members, [] if launch else tasks, suffix)
    return [step.run_id(launch) for launch in by_launch]
