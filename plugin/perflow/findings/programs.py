"""A script's programs hold each other up, or are too many and too brief."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.text import percent, seconds

_BRIEF_S = 0.05
_MANY_PROCESSES = 200
# From outside, brief processes have no count. A storm of them keeps the kernel busy for this part
# of their time, with what it does for their parent.
_IN_KERNEL = 0.15
# A brief process is one that has no row, or that lived briefly. Each goes to its parent's program.
_BRIEF = f"""SELECT run_id, starter, sum(count)::BIGINT AS count, sum(user_s + system_s) AS cpu_s,
        sum(system_s + starter_system_s) AS system_s, mode(program) AS program
    FROM (
        SELECT run_id, program AS starter, 0 AS count, brief_user_s AS user_s,
            brief_system_s AS system_s, coalesce(processes.system_s, 0) AS starter_system_s,
            NULL AS program
        FROM processes WHERE brief_user_s + brief_system_s > 0
        UNION ALL
        SELECT run_id, parent.program, (child.pid != parent.pid)::INTEGER, child.user_s,
            child.system_s, 0, nullif(child.program, parent.program)
        FROM processes child JOIN processes parent USING (run_id)
        WHERE child.parent_id = parent.process_id AND child.elapsed_s < {_BRIEF_S}
            AND child.system_s IS NOT NULL)
    WHERE starter IS NOT NULL GROUP BY run_id, starter"""


@dataclass(frozen=True)
class _Stage:
    pipeline: int
    stage: int
    rank: int | None
    program: str
    wall_s: float
    busy_s: float
    is_slowest: bool


@dataclass(frozen=True)
class _BriefProcesses:
    starter: str
    count: int
    cpu_s: float
    system_s: float
    program: str | None


@rule("slow_stage")
def slow_stage(run: RunTables) -> Iterator[Finding]:
    pipelines = defaultdict(list)
    for stage in run.rows(_Stage, "pipeline_stages"):
        pipelines[stage.pipeline].append(stage)
    # By program: each pipeline that it held up, and by how long.
    delays: dict[str, list[tuple[float, list[_Stage]]]] = defaultdict(list)
    for stages in pipelines.values():
        slowest, second, *_ = sorted(stages, key=lambda stage: -stage.busy_s)
        if slowest.is_slowest:
            delays[slowest.program].append((slowest.busy_s - second.busy_s, stages))
    for program, held_up in delays.items():
        cost_s = min(run.runtime_s, sum(delay_s for delay_s, _ in held_up) / len(run.ranks))
        if not run.is_large(cost_s, share=0.2):
            continue
        _, stages = max(held_up, key=lambda pair: pair[0])
        shares = (f"{each.program} {percent(each.busy_s, each.wall_s)}" for each in stages)
        yield Finding(
            "slow_stage",
            cost_s,
            f"The pipeline {' | '.join(each.program for each in stages)} waits for {program}.",
            f"Of its {seconds(stages[0].wall_s)}, each stage was busy for: {', '.join(shares)}.",
            f"Speed up {program} first, as with more threads, a cheaper setting or a parallel "
            "version of it. More CPUs for the other stages will not help.",
            sorted({each[0].rank for _, each in held_up if each[0].rank is not None}),
            explains=("idle_cores", "serial_phase"),
        )


@rule("process_storm")
def process_storm(run: RunTables) -> Iterator[Finding]:
    if not (groups := run.rows(_BriefProcesses, _BRIEF)):
        return
    cpu_s = sum(group.cpu_s for group in groups)
    number = sum(group.count for group in groups) + (run.row.brief_processes or 0)
    is_counted = number >= _MANY_PROCESSES and cpu_s <= number * _BRIEF_S
    is_in_kernel = sum(group.system_s for group in groups) >= _IN_KERNEL * cpu_s
    cost_s = min(run.runtime_s, cpu_s / run.cores)
    if not run.is_large(cost_s) or not (
        is_counted or (is_in_kernel and run.row.method == "nopreload")
    ):
        return
    worst = max(groups, key=lambda group: group.cpu_s)
    example = f", such as {worst.program}," if worst.program else ""
    yield Finding(
        "process_storm",
        cost_s,
        f"Brief processes that {worst.starter} starts{example} took {run.share(cost_s)}.",
        f"There were {number:,}, with {1000 * cpu_s / number:.1f} ms of CPU time each."
        if is_counted and run.row.method != "nopreload"
        else "They ended before they could be seen one by one. --perflow counts them.",
        "Give each command many items, as with xargs, or do the loop inside one program, such as "
        "awk or Python.",
        explains=("system", "page_faults", "small_files", "idle_cores"),
    )


RULES = (slow_stage, process_storm)
