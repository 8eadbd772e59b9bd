"""The report's tables of MPI calls and of waits."""

from collections.abc import Callable

from perflow.analysis.report import Report
from perflow.analysis.sources.mpi import CallTime, MpiSection, Waiting
from perflow.render.table import Table
from perflow.symbols.names import short_name
from perflow.text import list_ranks, percent, seconds, size

_CALLS_ON_A_SCREEN, _CALLS_ON_A_PAGE = 5, 20


def call_table(
    calls: list[CallTime],
    elapsed_s: float | None,
    time: Callable[[float], str] = seconds,
    volume: Callable[[float], str] = size,
) -> Table:
    rows = [
        [
            time(call.mean_s),
            percent(call.mean_s, elapsed_s or 0),
            time(call.most_s),
            "" if call.most_at_rank is None else str(call.most_at_rank),
            "" if call.calls is None else f"{call.calls:,}",
            "" if call.bytes is None else volume(call.bytes),
            call.call,
        ]
        for call in calls
    ]
    columns = ["PER RANK", "OF RUN", "MAX", "AT RANK", "CALLS", "DATA", "CALL"]
    return Table("MPI calls", columns, rows, range(6))


def wait_tables(waiting: Waiting, time: Callable[[float], str] = seconds) -> list[Table]:
    least_s = waiting.waits[0].wall_s / 100 if waiting.waits else 0
    waits = [
        [time(w.wall_s), str(w.culprit), w.kind.replace("_", " "), w.call, list_ranks(w.ranks, 4)]
        for w in waiting.waits
        if w.wall_s >= least_s
    ]
    causes = [
        [time(c.wall_s), str(c.culprit), short_name(c.function or "(off a CPU, or in the kernel)")]
        for c in waiting.causes
        if c.wall_s >= least_s
    ]
    columns = ["WAITED", "FOR RANK"]
    return [
        Table("Waits, summed over ranks", [*columns, "KIND", "IN", "RANKS"], waits, [0, 1]),
        Table("", [*columns, "WHICH WAS IN"], causes, [0, 1], [2]),
    ]


def report_tables(report: Report, *, is_page: bool) -> list[Table]:
    section = report.section(MpiSection)
    calls = section.mpi[: _CALLS_ON_A_PAGE if is_page else _CALLS_ON_A_SCREEN]
    return [call_table(calls, report.run.elapsed_s), *wait_tables(section.waits)]
