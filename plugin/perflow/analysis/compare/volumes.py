"""Compares how much two groups of runs read and wrote."""

from dataclasses import dataclass
from statistics import median

from perflow.analysis.query import Connection, fetch

# A change counts from this factor, and this many bytes.
_NOTABLE_FACTOR = 1.25
_NOTABLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Volume:
    """The bytes of each group's median run."""

    a: int
    b: int

    @property
    def has_changed(self) -> bool:
        less, more = sorted((self.a, self.b))
        return more >= max(_NOTABLE_FACTOR * less, less + _NOTABLE_BYTES)

    def explains(self, slowdown: float) -> bool:
        """Whether B's input is larger, and its time grew by no more than the square of that."""
        return self.has_changed and self.b >= self.a * max(1, slowdown) ** 0.5


@dataclass(frozen=True)
class RunBytes:
    run_id: str
    read: int | None
    written: int | None


def bytes_by_run(connection: Connection, run_ids: list[str]) -> dict[str, RunBytes]:
    # DuckDB takes a long list from Python a hundred times slower than a text.
    rows = fetch(connection, RunBytes, "volumes", runs=" ".join(run_ids)) if run_ids else []
    return {row.run_id: row for row in rows}


def volumes_among(known: dict[str, RunBytes], a: list[str], b: list[str]) -> dict[str, Volume]:
    """`read` and `written`, where the runs of both groups have them."""
    found = {}
    for name in ("read", "written"):
        sides = ([getattr(known[run], name) for run in side if run in known] for side in (a, b))
        ours, theirs = ([count for count in side if count is not None] for side in sides)
        if ours and theirs:
            found[name] = Volume(round(median(ours)), round(median(theirs)))
    return found


def volumes(connection: Connection, a: list[str], b: list[str]) -> dict[str, Volume]:
    return volumes_among(bytes_by_run(connection, [*a, *b]), a, b)
