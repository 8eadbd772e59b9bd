"""The report's tables of time outside user mode, and of a script's programs."""

from dataclasses import replace

from perflow.analysis.report import Report
from perflow.analysis.sources.observer import ObserverSection, OffUserTime, Program
from perflow.render.table import Table
from perflow.render.verdict import member_noun
from perflow.symbols.names import short_name
from perflow.text import percent, seconds, size

# A line is shown from this part of the whole.
_NOTABLE = 0.02
_LEAST_PROGRAM_S = 0.25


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


def _notable(programs: list[Program]) -> list[Program]:
    """One alone says nothing that the rest of the report does not."""
    spent = {each: (each.user_s or 0) + (each.system_s or 0) for each in programs}
    least_s = max(_NOTABLE * sum(spent.values()), _LEAST_PROGRAM_S)
    notable = [each for each in programs if spent[each] >= least_s]
    return notable if notable[1:] else []


def report_tables(report: Report, *, is_page: bool) -> list[Table]:
    section = report.section(ObserverSection)
    whose = f"PER {member_noun(report).upper()}" if report.run.ranks > 1 else "TIME"
    off_user = _off_user_table(section.blocked_and_system, report.run.elapsed_s or 0, whose)
    return [off_user, replace(program_table(_notable(section.programs)), leads=True)]
