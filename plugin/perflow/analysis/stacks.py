"""A run's call paths with their costs, as other tools' formats want them."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch, stream
from perflow.analysis.report import Counter
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope, check_scope
from perflow.analysis.walls import WallInRow, WallKey, wall_by_row, wall_paths

Function = tuple[str, str | None]  # its name and module

# Of a larger run, the ranks are summed.
MOST_RANKS_APART = 256


@dataclass(frozen=True)
class Cost:
    """`rank` and `thread` are None where they are summed, as wall time's threads always are.

    `rank` is None outside the ranks too.
    """

    path_id: int
    rank: int | None
    thread: int | None
    samples: int
    cpu_us: int
    events: list[int]
    wall_us: int = 0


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
    def __init__(
        self, connection: Connection, run: Run, scope: Scope, time: str | None = None
    ) -> None:
        check_scope(connection, scope)
        self._connection, self.run, self.scope = connection, run, scope
        found = fetch(connection, _Path, "paths", run=run.run_id)
        self.paths = {p.path_id: list(zip(p.frames, p.modules, strict=True)) for p in found}
        self.categories = {path.path_id: path.category for path in found}
        counters = fetch(connection, Counter, "counters", **vars(scope))
        self.events = [counter.event for counter in counters if counter.value is not None]
        self._walls = wall_paths(connection, scope, time)
        self.has_wall = bool(self._walls)
        # A path in the kernel or blocked has a frame more, and so an id of its own.
        self._wall_ids: dict[WallKey, int] = {}
        for number, wall in enumerate(self._walls, 1):
            is_running = wall.state == "running" and wall.path_id is not None
            self._wall_ids[wall.key] = path_id = (wall.path_id or 0) if is_running else -number
            self.paths[path_id] = wall.functions

    def _wall_costs(self, *, apart: bool) -> Iterator[Cost]:
        nothing = [0] * len(self.events)
        rows = wall_by_row(self._connection, self.scope) if apart and self._walls else self._walls
        for each in rows:
            rank = each.row if isinstance(each, WallInRow) else None
            yield Cost(
                self._wall_ids[each.key], rank, None, 0, 0, nothing, round(each.wall_s * 1e6)
            )

    def costs(self, *, apart: bool = False) -> list[Cost]:
        """Of each path, or with `apart`, of each in each rank and thread."""
        apart &= self.scope.rank is not None or self.run.ranks <= MOST_RANKS_APART
        where = vars(self.scope) | {"apart": apart, "events": self.events}
        return [*fetch(self._connection, Cost, "costs", **where), *self._wall_costs(apart=apart)]

    def time_us(self, cost: Cost) -> int:
        """For a format that has room for only one kind of time."""
        return cost.wall_us if self.has_wall else cost.cpu_us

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
