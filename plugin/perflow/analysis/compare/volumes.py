"""Compares how much two groups of runs read and wrote."""

from dataclasses import dataclass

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
class _Medians:
    read: int | None
    written: int | None


def volumes(connection: Connection, a: list[str], b: list[str]) -> dict[str, Volume]:
    """`read` and `written`, where the runs of both groups have them."""
    ours, theirs = (vars(fetch(connection, _Medians, "volumes", runs=side)[0]) for side in (a, b))
    known = (name for name in ours if ours[name] is not None and theirs[name] is not None)
    return {name: Volume(ours[name], theirs[name]) for name in known}
