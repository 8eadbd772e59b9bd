"""A run's call paths in wall seconds. One in the kernel or blocked ends in a frame that says so."""

from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch
from perflow.analysis.scope import Scope
from perflow.errors import UsageError
from perflow.model.call_paths import Function, state_mark

WallKey = tuple[int | None, str, str | None]  # a path id, a state, and a wait


@dataclass(frozen=True)
class WallPath:
    path_id: int | None
    state: str
    wait: str | None
    frames: list[str] | None
    modules: list[str | None] | None
    category: str
    wall_s: float

    @property
    def key(self) -> WallKey:
        return self.path_id, self.state, self.wait

    @property
    def functions(self) -> list[Function]:
        functions = list(zip(self.frames or [], self.modules or [], strict=True))
        mark = state_mark(self.state, self.wait)
        return [*functions, (mark, None)] if mark else functions


@dataclass(frozen=True)
class WallInRow:
    row: int
    path_id: int | None
    state: str
    wait: str | None
    wall_s: float

    @property
    def key(self) -> WallKey:
        return self.path_id, self.state, self.wait


def wall_paths(connection: Connection, scope: Scope, time: str | None = None) -> list[WallPath]:
    """`time` is what the user asked for: "wall", "cpu", or None for wall time if there is any."""
    if time == "cpu":
        return []
    paths = (
        [] if scope.thread is not None else fetch(connection, WallPath, "wall_paths", **vars(scope))
    )
    if time and not paths:
        why = (
            "is kept by rank, and not by thread"
            if scope.thread is not None
            else f"is not known for run {scope.run}"
        )
        raise UsageError(f"wall time {why}. Use --time cpu.")
    return paths


def wall_by_row(
    connection: Connection, scope: Scope, first: int = 0, ranks_per_row: int = 1
) -> list[WallInRow]:
    where = vars(scope) | {"first": first, "ranks_per_row": ranks_per_row}
    return fetch(connection, WallInRow, "wall_by_row", **where)
