"""A run's call paths with their costs, as other tools' formats want them."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch, stream
from perflow.analysis.report import Counter
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope, check_scope

Function = tuple[str, str | None]  # its name and module

# Of a larger run, the ranks are summed.
MOST_RANKS_APART = 256


@dataclass(frozen=True)
class Cost:
    """`rank` and `thread` are None where they are summed, and `rank` outside the ranks too."""

    path_id: int
    rank: int | None
    thread: int | None
    samples: int
    cpu_us: int
    events: list[int]


@dataclass(frozen=True)
class SourceLineCost:
    function: str
    module: str | None
    file: str | None
    line: int | None
    self_us: int


@dataclass(frozen=True)
class TimeSlice:
    process_id: int
    rank: int | None
    thread: int
    time_s: float
    width_s: float
    path_id: int
    cpu_s: float


@dataclass(frozen=True)
class Reading:
    process_id: int
    rank: int | None
    time_s: float
    resident_bytes: int


@dataclass(frozen=True)
class _Path:
    path_id: int
    frames: list[str]
    modules: list[str | None]
    category: str


@dataclass(frozen=True)
class _Count:
    rows: int


class Stacks:
    def __init__(self, connection: Connection, run: Run, scope: Scope) -> None:
        check_scope(connection, scope)
        self._connection, self.run, self.scope = connection, run, scope
        found = fetch(connection, _Path, "paths", run=run.run_id)
        self.paths = {p.path_id: list(zip(p.frames, p.modules, strict=True)) for p in found}
        self.categories = {path.path_id: path.category for path in found}
        counters = fetch(connection, Counter, "counters", **vars(scope))
        self.events = [counter.event for counter in counters if counter.value is not None]

    def costs(self, *, apart: bool = False) -> list[Cost]:
        """Of each path, or with `apart`, of each in each rank and thread."""
        apart &= self.scope.rank is not None or self.run.ranks <= MOST_RANKS_APART
        where = vars(self.scope) | {"apart": apart, "events": self.events}
        return fetch(self._connection, Cost, "costs", **where)

    def lines(self) -> list[SourceLineCost]:
        """They are stored only for a whole run."""
        if not self.scope.is_whole:
            return []
        return fetch(self._connection, SourceLineCost, "all_lines", run=self.run.run_id)

    def count_time_slices(self) -> int:
        return fetch(self._connection, _Count, "count_time_slices", **vars(self.scope))[0].rows

    def time_slices(self) -> Iterator[TimeSlice]:
        """By process, thread and time."""
        return stream(self._connection, TimeSlice, "time_slices", **vars(self.scope))

    def memory(self) -> Iterator[Reading]:
        return stream(self._connection, Reading, "readings", **vars(self.scope))
