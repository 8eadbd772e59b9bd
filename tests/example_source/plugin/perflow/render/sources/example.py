"""The report's table of samples by CPU."""

from perflow.analysis.sources.example import ExampleSection

from perflow.analysis.report import Report
from perflow.render.table import Table


def report_tables(report: Report, *, is_page: bool) -> list[Table]:
    rows = [[str(each.cpu), str(each.samples)] for each in report.section(ExampleSection).cpus]
    return [Table("Samples by CPU", ["CPU", "SAMPLES"], rows, right=[0, 1])]
