"""Writes a step's node files: one for the step, and one for each mpirun that ran in it."""

import os
from collections import defaultdict

from perflow.collect import node_usage
from perflow.collect.binaries import BinaryArchiver, archiving_binaries
from perflow.collect.gpus import StepGpus
from perflow.collect.host import host_facts
from perflow.collect.job import job_facts
from perflow.collect.node_tables import NodeTables
from perflow.collect.observation import Observation, open_observation
from perflow.collect.observed_images import add_observed
from perflow.collect.omissions import omitted_facts
from perflow.collect.peaks import largest_process_bytes
from perflow.collect.process_images import Image, assign_ranks, end_with_tasks, read_images
from perflow.collect.spool import LARGEST, is_made_after
from perflow.collect.step import Step
from perflow.collect.topology import topology
from perflow.collect.totals import add_totals
from perflow.errors import UsageError
from perflow.grammar import Spec, parse_spec
from perflow.model.app import without_loader
from perflow.store.nodefile import part_name, write_node
from perflow.store.schema import Row

_MIB = 1 << 20
_LAST_ACT_NS = 5 * 10**9


def _recorded_spec(text: str) -> Spec:
    try:
        return parse_spec(text)
    except UsageError:
        return parse_spec("")


def write_part(
    archiver: BinaryArchiver,
    facts: Row,
    images: list[Image],
    tasks: list[Row],
    suffix: str = "",
    observed: tuple[Observation, dict[str, list[Row]]] | None = None,
) -> None:
    """Write one node file into the archiver's folder, and keep the binaries that it needs.

    `suffix` tells it from others of the same node and step. `observed` has more rows, by table.
    """
    spec = _recorded_spec(facts["spec"])
    assign_ranks(images)
    part, is_delivery = part_name(facts["host"], facts.get("step_id")), facts["kind"] != "import"
    with write_node(
        archiver.folder, facts["run_id"], part + suffix, is_delivery=is_delivery
    ) as node:
        observation, more = observed or (None, {})
        spools = sum(image.path is not None for image in images)
        tables = NodeTables(node, spec.events, archiver, observation, facts.get("ended_ns"), spools)
        tables.add_images(images)
        for table, rows in more.items():
            node.add_rows(table, rows)
        node.add_rows("task", tasks)
        settings = {
            "events": tables.events,
            "tag": spec.tag,
            "unwind": spec.unwind,
            "requested_hz": next((image.hz for image in images if image.hz), spec.hz),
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
        "method": "preload" if _recorded_spec(step.text("spec") or "").preloads else "nopreload",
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
    if step.is_joined:
        facts["nodes"] = step.number("SLURM_STEP_NUM_NODES") or facts["nodes"]
        facts["tasks"] = step.number("SLURM_STEP_NUM_TASKS")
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
            for key in ("user_s", "system_s"):
                spent_s = sum(m.row[key] + m.row.get(f"brief_{key}", 0) for m in members)
                for heir in by_launch[own_launch][:1]:
                    heir.row[f"brief_{key}"] = heir.row.get(f"brief_{key}", 0) + spent_s
    return by_launch


def _end_mpiruns(images: list[Image], tasks: list[Row]) -> None:
    """From outside, an exit code cannot be seen. A script that ends with an mpirun has its code."""
    for image in images:
        row = image.row
        is_unseen = (
            row["role"] == "mpirun" and not image.path and row["ending"] in (None, "unknown")
        )
        if is_unseen and len(tasks) == 1 and tasks[0]["ended_ns"] - row["ended_ns"] < _LAST_ACT_NS:
            row |= {key: tasks[0][key] for key in ("exit_code", "signal")}
            row["ending"] = "signal" if row["signal"] else "exit"


def _read_processes(
    step: Step, observation: Observation | None, facts: Row
) -> tuple[list[Image], Row]:
    """The step's images, and those columns of `step` that say what is missing from them."""
    tasks = step.tasks()
    images, unreadable = read_images(step.spool_files())
    recorded = {image.row["pid"] for image in images}
    gaps = add_observed(images, observation) if observation else []
    saw_all = observation and observation.saw_until(facts["ended_ns"])
    lasted_ns = (facts["ended_ns"] or 0) - (facts["started_ns"] or 0)
    if step.number("observed") and not saw_all and "stopped" not in gaps and lasted_ns > 10**8:
        gaps.append("observer_lost")
    add_totals(images, observation, tasks, step.task_usage())
    end_with_tasks(images, tasks)
    _end_mpiruns(images, tasks)
    for row in (image.row for image in images):
        row["exe"], row["arguments"] = without_loader(row["exe"], row["arguments"])
        row["arguments"] = step.kept_arguments(row["exe"], row["arguments"])
    has_silent_task = any(task["pid"] not in recorded for task in tasks)
    is_sampled = bool(saw_all) and "no_perf" not in gaps
    own = omitted_facts(step, has_silent_task=has_silent_task, is_sampled_outside=is_sampled)
    own["omissions"] += gaps
    if observation:
        own["observer_cpu_s"] = min(observation.spool.facts["user_ns"], LARGEST) / 1e9
        own["observer_memory_bytes"] = min(observation.spool.facts["max_rss_bytes"], LARGEST)
    # A process that has outlived the step may be making its file just now.
    lost = [path for path in unreadable if not is_made_after(path, facts["ended_ns"])]
    return images, own | {"lost_processes": len(lost)}


def _write_parts(
    step: Step, observation: Observation | None, facts: Row, archiver: BinaryArchiver
) -> list[str]:
    images, own = _read_processes(step, observation, facts)
    by_launch = _by_launch(step, images, own)
    totals = list(step.task_usage().values())
    rows = node_usage.usage_rows(observation, totals, facts["ended_ns"]) if observation else []
    usage = node_usage.by_launch(rows, by_launch)
    gpus = StepGpus.read(step, observation, images) if observation else None
    # Ranks that do not overlap in time make several groups on one node.
    suffix = step.folder.suffix if step.is_group else ""
    if step.is_joined:  # two components may share a node
        suffix = f".{step.number('job_id')}"
    for launch, members in by_launch.items():
        is_own = launch == step.text("PERFLOW_LAUNCH")
        tasks = step.tasks() if is_own else []
        part = facts | {"run_id": step.run_id(launch), "lost_processes": 0}
        part |= (
            own
            if is_own
            else {
                key: own.get(key)
                for key in ("omissions", "observer_cpu_s", "observer_memory_bytes")
            }
        )
        if launch:
            part["kind"] = "mpirun"
        elif step.in_slurm:
            part["launched_others"] = len(by_launch) > 1 or any(m.row["role"] for m in members)
        if observation and observation.saw_until(facts["ended_ns"]):
            # A step's memory and suspensions include those of its mpiruns.
            largest = largest_process_bytes(
                observation, images if is_own else members, tasks, facts.get("peak_memory_bytes")
            )
            part |= node_usage.usage_facts(rows if is_own else usage[launch], largest)
        observed = None
        if observation and gpus:
            intervals = gpus.intervals if is_own else gpus.intervals_during(members)
            more = {"usage": usage[launch], "gpu": gpus.gpus_of(members), "gpu_interval": intervals}
            observed = observation, more
        if len(by_launch) > 1:  # a script's largest process may be a rank of another run
            tasks = [task | {"max_rss_bytes": None} for task in tasks]
        write_part(archiver, part, members, [] if launch else tasks, suffix, observed)
    return [step.run_id(launch) for launch in by_launch]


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
    with (
        open_observation(step, is_over=True) as observation,
        archiving_binaries(folder, (step.number("binaries_mb") or 0) * _MIB) as archiver,
    ):
        return _write_parts(step, observation, facts, archiver)
