"""The tree of MPI traffic: call, peer and tag."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from perflow.analysis.query import Connection, fetch
from perflow.analysis.units import Unit

METRICS = {"bytes": "mpi_comm_data", "time": "mpi_wall_time"}


@dataclass(frozen=True)
class Line:
    """The numbers from `sum` to `stddev` are in `units`."""

    label: str
    count: int
    depth: int
    metric: str
    units: str
    sum: float | None
    mean: float | None
    min: float | None
    max: float | None
    stddev: float | None
    percent_self: float
    call: str
    peer: int | None
    tag: int | None

    def in_unit(self, unit: Unit) -> "Line":
        """For a line that is in bytes or seconds."""
        values = {name: getattr(self, name) for name in ("sum", "mean", "min", "max", "stddev")}
        scaled = {name: value and value / unit.size for name, value in values.items()}
        return replace(self, units=unit.name, **scaled)


@dataclass(frozen=True)
class _Group:
    call: str
    peer: int | None
    tag: int | None
    depth: int
    has_root: bool | None
    moves_data: bool
    moves_several: bool | None  # in one call
    calls: int
    wall_s: float
    least_s: float | None
    most_s: float | None
    squared_s: float | None
    transfers: int | None
    bytes: int | None
    least_bytes: int | None
    most_bytes: int | None
    squared_bytes: float | None

    @property
    def key(self) -> tuple[object, ...]:
        return (self.call, self.peer, self.tag)[: self.depth + 1]

    @property
    def label(self) -> str:
        label = self.call
        if self.depth:
            label = f"|_{label}_{'root' if self.has_root else 'dst'}_{self.peer}"
        return label if self.depth < 2 else f"{label}_tag_{self.tag}"


@dataclass(frozen=True)
class Moments:
    count: int
    total: float | None
    least: float | None = None
    most: float | None = None
    squares: float | None = None

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.total is not None and self.count else None

    @property
    def stddev(self) -> float | None:
        """Of a sample, with n - 1."""
        if self.total is None or self.squares is None or self.least is None:
            return None
        if self.count < 2 or self.least == self.most:
            return 0.0
        return math.sqrt(max(0.0, self.squares - self.total**2 / self.count) / (self.count - 1))


def _bytes(group: _Group) -> Moments:
    transfers = group.transfers or 0
    count = max(group.calls, transfers) if group.depth else group.calls
    if group.bytes is None or (group.moves_several and not group.depth):
        return Moments(count, group.bytes)
    # A call that moved nothing, as to MPI_PROC_NULL, moved 0 bytes.
    least = group.least_bytes if transfers >= count else 0
    return Moments(count, group.bytes, least, group.most_bytes or 0, group.squared_bytes or 0)


def _time(group: _Group) -> Moments:
    return Moments(group.calls, group.wall_s, group.least_s, group.most_s, group.squared_s)


def traffic_tree(connection: Connection, run: str, rank: int | None, metric: str) -> list[Line]:
    """In bytes or seconds. The calls with the largest sums come first."""
    measure = _bytes if metric == "bytes" else _time
    groups = fetch(connection, _Group, "mpi_tree", run=run, rank=rank)
    calls = {group.call: group for group in groups if not group.depth}
    if metric == "bytes":  # of an unknown MPI, any call may have moved some
        calls = {name: g for name, g in calls.items() if g.moves_data or g.bytes is None}
    groups = [group for group in groups if group.call in calls and measure(group).count]
    groups.sort(key=lambda group: -(measure(calls[group.call]).total or 0))
    below: dict[tuple[object, ...], float] = defaultdict(float)
    for group in groups:
        below[group.key[:-1]] += measure(group).total or 0

    lines = []
    for group in groups:
        moments = measure(group)
        own = float(group.key not in below)
        if moments.total:
            own = max(0.0, 1 - below.get(group.key, 0) / moments.total)
        lines.append(
            Line(
                label=group.label,
                count=moments.count,
                depth=group.depth,
                metric=METRICS[metric],
                units="B" if metric == "bytes" else "s",
                sum=moments.total,
                mean=moments.mean,
                min=moments.least,
                max=moments.most,
                stddev=moments.stddev,
                percent_self=round(100 * own, 9),
                call=group.call,
                peer=group.peer,
                tag=group.tag,
            )
        )
    return lines
