"""The report's table of files."""

from perflow.analysis.report import Report
from perflow.analysis.sources.io import IoSection
from perflow.render.table import Table
from perflow.text import count, seconds, size


def report_tables(report: Report, *, is_page: bool) -> list[Table]:
    rows = [
        [
            seconds(file.wall_s),
            *(count(file.reads), size(file.bytes_read)),
            *(count(file.writes), size(file.bytes_written)),
            count(file.other_calls),
            file.path,
        ]
        for file in report.section(IoSection).files
    ]
    columns = ["TIME", "READS", "READ", "WRITES", "WRITTEN", "OTHER CALLS", "FILE"]
    return [Table("Files, summed over ranks", columns, rows, range(6))]
