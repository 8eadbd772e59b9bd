"""A run's time by module."""

from perflow.analysis.breakdown import ModuleTime
from perflow.render.table import Table
from perflow.text import percent, seconds


def module_table(modules: list[ModuleTime], top: int) -> Table:
    whole_s = sum(each.self_s for each in modules)
    rows = [
        [seconds(m.self_s), percent(m.self_s, whole_s), percent(m.total_s, whole_s), m.module]
        for m in modules[:top]
    ]
    return Table("CPU time by module", ["SELF", "SELF %", "TOTAL %", "MODULE"], rows, range(3), [3])
