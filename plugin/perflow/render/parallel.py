"""The report's tables of MPI calls, waits, parallel regions and files."""

import os
from collections.abc import Callable

from perflow.analysis.mpi import CallTime, Waiting
from perflow.analysis.report import File, Region, Report
from perflow.render.terminal import heading, print_table
from perflow.render.text import count, list_ranks, percent, seconds, size
from perflow.symbols.names import short_name

_MOST_CALLS = 5


def print_call_times(
    calls: list[CallTime],
    elapsed_s: float | None,
    time: Callable[[float], str] = seconds,
    volume: Callable[[float], str] = size,
) -> None:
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
    print_table(columns, rows, right=range(6), indent=2)


def print_waits(waiting: Waiting, time: Callable[[float], str] = seconds) -> None:
    if not waiting.waits:
        return
    heading("Waits, summed over ranks")
    least_s = waiting.waits[0].wall_s / 100
    rows = [
        [time(w.wall_s), str(w.culprit), w.kind.replace("_", " "), w.call, list_ranks(w.ranks, 4)]
        for w in waiting.waits
        if w.wall_s >= least_s
    ]
    print_table(["WAITED", "FOR RANK", "KIND", "IN", "RANKS"], rows, right=[0, 1], indent=2)
    rows = [
        [time(c.wall_s), str(c.culprit), short_name(c.function or "(off a CPU, or in the kernel)")]
        for c in waiting.causes
        if c.wall_s >= least_s
    ]
    print_table(["WAITED", "FOR RANK", "WHICH WAS IN"], rows, right=[0, 1], cut=[2], indent=2)


def _print_regions(regions: list[Region]) -> None:
    heading("OpenMP regions")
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
    print_table(columns, rows, right=range(7), cut=[7], indent=2)


def _print_files(files: list[File]) -> None:
    heading("Files, summed over ranks")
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
    print_table(columns, rows, right=range(6), indent=2)


def print_parallel_work(report: Report) -> None:
    if report.mpi:
        heading("MPI calls")
        print_call_times(report.mpi[:_MOST_CALLS], report.run.elapsed_s)
    print_waits(report.waits)
    if report.regions:
        _print_regions(report.regions)
    if report.files:
        _print_files(report.files)
