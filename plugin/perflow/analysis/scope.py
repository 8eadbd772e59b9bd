"""The part of a run that a command looks at."""

from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch
from perflow.errors import UsageError


@dataclass(frozen=True)
class Scope:
    """A run, or one rank or thread of it."""

    run: str
    rank: int | None = None
    thread: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.rank is None and self.thread is None


@dataclass(frozen=True)
class _Numbers:
    first_rank: int | None
    last_rank: int | None
    has_rank: bool | None
    last_thread: int | None


def check_scope(connection: Connection, scope: Scope) -> None:
    if scope.is_whole:
        return
    (numbers,) = fetch(connection, _Numbers, "rank_and_thread_numbers", **vars(scope))
    if scope.rank is not None and not numbers.has_rank:
        ranks = (
            "none" if numbers.last_rank is None else f"{numbers.first_rank} to {numbers.last_rank}"
        )
        raise UsageError(f"run {scope.run} has no rank {scope.rank}. Its ranks are {ranks}.")
    if scope.thread is not None and scope.thread > (last := numbers.last_thread or 0):
        raise UsageError(
            f"run {scope.run} has no thread {scope.thread}. Its threads are 0 to {last}."
        )
