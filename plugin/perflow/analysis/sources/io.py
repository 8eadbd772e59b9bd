"""The files that a run spent the most time on."""

from dataclasses import dataclass, field

from perflow.analysis.query import Connection, fetch
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope
from perflow.analysis.section import ReportSection
from perflow.text import size

_LEAST_UNSEEN = 8 << 20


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
    # What the kernel counted for the processes beyond what their files' calls moved.
    unseen_bytes_read: int = 0
    unseen_bytes_written: int = 0

    def notes(self, run: Run) -> list[str]:
        seen = sum(file.bytes_read + file.bytes_written for file in self.files)
        if self.unseen_bytes_read + self.unseen_bytes_written < max(_LEAST_UNSEEN, seen / 20):
            return []
        return [
            f"The kernel counted {size(self.unseen_bytes_read)} read and "
            f"{size(self.unseen_bytes_written)} written that are in no file above. They went "
            "through pipes, or through calls that cannot be wrapped."
        ]


@dataclass(frozen=True)
class _Unseen:
    read: int
    written: int


def report_section(connection: Connection, scope: Scope, top: int) -> IoSection:
    if scope.thread is not None:  # they are kept by rank
        return IoSection()
    files = fetch(connection, File, "files", **vars(scope), top=top)
    unseen = (
        fetch(connection, _Unseen, "unseen_bytes", **vars(scope))[0] if files else _Unseen(0, 0)
    )
    return IoSection(files, unseen.read, unseen.written)
