"""The files that a run spent the most time on."""

from dataclasses import dataclass, field

from perflow.analysis.query import Connection, fetch
from perflow.analysis.scope import Scope
from perflow.analysis.section import ReportSection


@dataclass(frozen=True)
class File:
    path: str
    ranks: int
    reads: int
    bytes_read: int
    writes: int
    bytes_written: int
    other_calls: int
    wall_s: float


@dataclass(frozen=True)
class IoSection(ReportSection):
    files: list[File] = field(default_factory=list)


def report_section(connection: Connection, scope: Scope, top: int) -> IoSection:
    if scope.thread is not None:  # they are kept by rank
        return IoSection()
    return IoSection(fetch(connection, File, "files", **vars(scope), top=top))
