"""The report's table of OpenMP regions."""

import os

from perflow.analysis.report import Report
from perflow.analysis.sources.openmp import OpenMpSection
from perflow.render.table import Table
from perflow.symbols.names import short_name
from perflow.text import count, percent, seconds


def report_tables(report: Report, *, is_page: bool) -> list[Table]:
    rows = []
    for region in report.section(OpenMpSection).regions:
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
    return [Table("OpenMP regions", columns, rows, range(7), [7])]
