"""The report's tables of time outside user mode, and of a script's programs and phases."""

from dataclasses import replace

from perflow.analysis.report import Report
from perflow.analysis.sources.observer import ObserverSection, OffUserTime, Phase, Program, Stage
from perflow.render.table import Table
from perflow.render.verdict import member_noun
from perflow.symbols.names import short_name
from perflow.text import bar, percent, seconds, size

# A line is shown from this part of the whole.
_NOTABLE = 0.02
_LEAST_S = 0.25
# And a program from this part, once there are several to compare.
_SHOWN = 0.005


def _off_user_table(times: list[OffUserTime], elapsed_s: float, whose: str) -> Table:
    rows = [
        [
            seconds(each.wall_s),
            percent(each.wall_s, elapsed_s),
            each.wait or "kernel",
            short_name(each.function or "(no stack)"),
        ]
        for each in times
        if each.wall_s >= _NOTABLE * elapsed_s
    ]
    columns = [whose, "OF RUN", "IN", "FUNCTION"]
    return Table("Blocked or in the kernel", columns, rows, [0, 1], [3])


def program_table(programs: list[Program]) -> Table:
    rows = [
        [
            *(seconds(value or 0) for value in (each.user_s, each.system_s)),
            "" if each.processes is None else f"{each.processes:,}",
            *(
                "" if value is None else size(value)
                for value in (each.peak_memory_bytes, each.bytes_read, each.bytes_written)
            ),
            each.program,
        ]
        for each in programs
    ]
    columns = ["USER", "SYSTEM", "PROCESSES", "MEMORY", "READ", "WRITTEN", "PROGRAM"]
    return Table("Programs", columns, rows, range(6), [6])


def _notable(programs: list[Program], *, has_pipeline: bool) -> list[Program]:
    """One alone says nothing that the rest of the report does not."""
    spent = {each: (each.user_s or 0) + (each.system_s or 0) for each in programs}
    least_s = max(_NOTABLE * sum(spent.values()), _LEAST_S)
    if sum(spent[each] >= least_s for each in programs) < 2 and not has_pipeline:
        return []
    return [each for each in programs if spent[each] >= _SHOWN * sum(spent.values())]


def _phase_table(phases: list[Phase], elapsed_s: float, cpus: int | None) -> Table:
    notable = [each for each in phases if each.wall_s >= max(_NOTABLE * elapsed_s, _LEAST_S)]
    rows = [
        [
            *map(seconds, (each.time_s, each.wall_s)),
            f"{each.cpu_s / each.wall_s:.1f}" + (f" of {cpus}" if cpus else ""),
            ", ".join(each.programs) or "(between programs)",
        ]
        for each in notable
    ]
    columns = ["FROM", "TOOK", "CPUS BUSY", "PROGRAMS"]
    # The wait for one program to start does not make its job a script.
    has_several = sum(bool(each.programs) for each in notable) > 1
    return Table("Phases", columns, rows if has_several else [], range(3), [3], leads=True)


def _stage_table(stages: list[Stage], elapsed_s: float) -> Table:
    rows = [
        [
            "" if each.stage else seconds(each.wall_s),
            ("| " if each.stage else "") + each.pipeline[each.stage],
            percent(each.busy_s, each.wall_s),
            bar(each.busy_s, each.wall_s) + ("  the others wait for it" if each.is_slowest else ""),
        ]
        for each in stages
        if each.wall_s >= max(_NOTABLE * elapsed_s, _LEAST_S)
    ]
    return Table("Pipelines", ["TOOK", "STAGE", "BUSY", ""], rows, [0, 2], [1], leads=True)


def report_tables(report: Report, *, is_page: bool) -> list[Table]:
    section = report.section(ObserverSection)
    whose = f"PER {member_noun(report).upper()}" if report.run.ranks > 1 else "TIME"
    elapsed_s = report.run.elapsed_s or 0
    stages = _stage_table(section.pipeline_stages, elapsed_s)
    programs = _notable(section.programs, has_pipeline=bool(stages.rows))
    return [
        _off_user_table(section.blocked_and_system, elapsed_s, whose),
        replace(program_table(programs), leads=True),
        stages,
        _phase_table(section.phases, elapsed_s, report.run.cpus_allocated),
    ]
