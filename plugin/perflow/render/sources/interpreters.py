"""The report's tables of a script: its slowest lines, and what its time was spent on."""

import os

from perflow.analysis.report import Report
from perflow.analysis.sources.interpreters import InterpreterSection, ScriptLine, ScriptTime
from perflow.render.table import Table
from perflow.text import percent, seconds

_NOTABLE = 0.01


def _lines_table(lines: list[ScriptLine], time: ScriptTime) -> Table:
    in_script_s = time.running_s - time.outside_s
    least_s = _NOTABLE * (in_script_s + time.blocked_s)
    lines = [line for line in lines if line.running_s + line.blocked_s >= least_s]
    blocks = any(line.blocked_s >= least_s for line in lines)
    has_lines = any(line.line for line in lines)
    rows = [
        [
            seconds(line.running_s),
            percent(line.running_s, in_script_s),
            percent(line.native_s, line.running_s) if line.running_s else "",
            *([seconds(line.blocked_s) if line.blocked_s else ""] if blocks else []),
            f"{os.path.basename(line.file or '')}:{line.line}" if line.line else line.module,
            line.function,
        ]
        for line in lines
    ]
    numbers = ["CPU", "CPU %", "NATIVE", *(["BLOCKED"] if blocks else [])]
    what = "lines" if has_lines else "functions"
    return Table(
        f"The script's slowest {what}, with the libraries that they call",
        [*numbers, "LINE" if has_lines else "MODULE", "FUNCTION"],
        rows,
        range(len(numbers)),
        [len(numbers) + 1],
        leads=True,
        has_lines=True,
    )


def _time_table(time: ScriptTime, *, is_java: bool) -> Table:
    parts = {
        "JAVA" if is_java else "INTERPRETED": time.script_s,
        "NATIVE LIBRARIES": time.native_s,
        "COMPILING" if is_java else "IMPORTING": time.compile_s if is_java else time.import_s,
        "GARBAGE": time.garbage_s,
        "KERNEL": time.system_s,
    }
    cells = {name: percent(spent_s, time.running_s) for name, spent_s in parts.items()}
    if time.gil_s:
        cells["WAITING FOR THE GIL"] = f"{seconds(time.gil_s)} more"
    title = f"The interpreter's {seconds(time.running_s)} of CPU time"
    return Table(
        title, list(cells), [list(cells.values())], range(len(cells)), leads=True, has_lines=True
    )


def report_tables(report: Report, *, is_page: bool) -> list[Table]:
    section = report.section(InterpreterSection)
    time = section.script_time
    # A compiled program's job often runs some small script too.
    if not time or time.running_s + time.blocked_s < 0.05 * report.cpu_s or not time.running_s:
        return []
    is_java = all(each.language == "java" for each in section.interpreters)
    return [_lines_table(section.script_lines, time), _time_table(time, is_java=is_java)]
