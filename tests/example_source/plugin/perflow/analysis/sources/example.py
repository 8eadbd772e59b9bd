"""A run's samples by CPU."""

from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch
from perflow.analysis.scope import Scope
from perflow.analysis.section import ReportSection


@dataclass(frozen=True)
class CpuVisits:
    cpu: int
    samples: int


@dataclass(frozen=True)
class ExampleSection(ReportSection):
    cpus: list[CpuVisits]


def report_section(connection: Connection, scope: Scope, top: int) -> ExampleSection:
    return ExampleSection(fetch(connection, CpuVisits, "cpu_visits", **vars(scope), top=top))
