"""The report's tables of MPI calls, waits, parallel regions, files and imbalance."""

import os
from collections.abc import Callable

from perflow.analysis.mpi import CallTime, Waiting
from perflow.analysis.report import File, Region, Report, Spread
from perflow.render.table import Table
from perflow.symbols.names import short_name
from perflow.text import count, list_ranks, percent, seconds, size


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
            f"{call.calls:,}",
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


def _region_table(regions: list[Region]) -> Table:
    rows = []
    for region in regions:
        parts = region.work_s, region.barrier_s, region.lock_s
        place = f" ({os.path.basename(region.file)}:{region.line})" if region.file else ""
        rows.append(
            [
                seconds(region.wall_s),
                count(region.calls),
                str(region.threads),
                *(percent(part, sum(parts)) for part in parts),
                seconds(region.imbalance_s),
                short_name(region.function) + place,
            ]
        )
    columns = ["TIME", "CALLS", "THREADS", "WORK", "BARRIERS", "LOCKS", "IMBALANCE", "REGION"]
    return Table("OpenMP regions", columns, rows, range(7), [7])


def _file_table(files: list[File]) -> Table:
    rows = [
        [
            seconds(file.wall_s),
            *(count(file.reads), size(file.bytes_read)),
            *(count(file.writes), size(file.bytes_written)),
            count(file.other_calls),
            file.path,
        ]
        for file in files
    ]
    columns = ["TIME", "READS", "READ", "WRITES", "WRITTEN", "OTHER CALLS", "FILE"]
    return Table("Files, summed over ranks", columns, rows, range(6))


def _imbalance_table(spreads: list[Spread]) -> Table:
    rows = [
        [
            *map(seconds, (spread.least_s, spread.mean_s, spread.most_s)),
            f"{spread.most_s / spread.mean_s:.2f}",
            str(spread.busiest_rank),
            short_name(spread.function or "(all)"),
        ]
        for spread in spreads
    ]
    columns = ["MIN", "MEAN", "MAX", "MAX/MEAN", "AT RANK", "FUNCTION"]
    return Table("Imbalance: compute time across ranks", columns, rows, range(5), [5])


def parallel_tables(report: Report, most_calls: int = 5) -> list[Table]:
    tables = [call_table(report.mpi[:most_calls], report.run.elapsed_s), *wait_tables(report.waits)]
    tables += [_region_table(report.regions), _file_table(report.files)]
    return [table for table in (*tables, _imbalance_table(report.imbalance)) if table.rows]
