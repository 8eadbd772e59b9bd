"""The report's tables beside its hottest code: each source's, stripped code and the imbalance."""

from perflow.analysis.report import Report, Spread
from perflow.render.table import Table
from perflow.render.verdict import member_noun
from perflow.sources import source_modules
from perflow.symbols.names import short_name
from perflow.text import percent, seconds


def _imbalance_table(spreads: list[Spread], noun: str) -> Table:
    rows = [
        [
            *map(seconds, (spread.least_s, spread.mean_s, spread.most_s)),
            f"{spread.most_s / spread.mean_s:.2f}",
            str(spread.busiest_rank),
            short_name(spread.function or "(all)"),
        ]
        for spread in spreads
    ]
    columns = ["MIN", "MEAN", "MAX", "MAX/MEAN", f"AT {noun.upper()}", "FUNCTION"]
    return Table(f"Imbalance: compute time across {noun}s", columns, rows, range(5), [5])


def _stripped_table(report: Report) -> Table:
    def cells(spent_s: float) -> list[str]:
        return [seconds(spent_s), percent(spent_s, report.cpu_s)]

    rows = []
    least_s = report.cpu_s / 100
    for code in (each for each in report.stripped if each.self_s >= least_s):
        rows.append([*cells(code.self_s), code.library, code.module])
        rows += [
            [*cells(caller.self_s), f"  under {short_name(caller.function)}", ""]
            for caller in code.callers
            if caller.function and caller.self_s >= least_s
        ]
    title = "Stripped code, by library and nearest named caller"
    return Table(title, ["SELF", "SELF %", "CODE", "MODULE"], rows, [0, 1], [2, 3], leads=True)


def section_tables(report: Report, *, is_page: bool = False) -> list[Table]:
    modules = source_modules("render").values()
    tables = [t for module in modules for t in module.report_tables(report, is_page=is_page)]
    tables += [_stripped_table(report), _imbalance_table(report.imbalance, member_noun(report))]
    return [table for table in tables if table.rows]
