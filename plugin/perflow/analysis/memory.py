"""Queries a run's memory, for `perflow memory`. Bytes are summed over its ranks' processes."""

from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope, check_scope
from perflow.errors import UsageError

_ORDERS = {
    "at_peak": "peak_bytes",
    "never_freed": "leaked_bytes",
    "growing": "growth",
    "churn": "brief",
}


@dataclass(frozen=True)
class Summary:
    """Each peak is that of the process with the largest."""

    heap_mode: str | None
    access_kind: str | None
    lost_accesses: int
    resident_bytes: int | None
    resident_rank: int | None
    virtual_bytes: int | None
    heap_bytes: int | None
    heap_rank: int | None
    heap_at_s: float | None
    grown_bytes: int | None
    grown_rank: int | None
    grown_from_s: float | None
    has_unended: bool


@dataclass(frozen=True)
class MemoryPoint:
    """Resident bytes across the ranks, and the largest heap."""

    time_s: float
    least: int
    median: float
    most: int
    most_at_rank: int
    heap: int | None


@dataclass(frozen=True)
class Site:
    frames: list[str]
    function: str
    file: str | None
    line: int | None
    kind: str
    owner: str
    ranks: int
    allocations: int | None
    allocated_bytes: int | None
    peak_bytes: int | None
    leaked_bytes: int | None
    leaked_blocks: int | None
    growth_bytes_per_s: float | None
    brief_allocations: int | None
    bytes_read: int | None
    bytes_written: int | None


@dataclass(frozen=True)
class Owner:
    owner: str
    allocated_bytes: int | None
    peak_bytes: int | None
    leaked_bytes: int | None


@dataclass(frozen=True)
class HeapSnapshot:
    snapshot: int
    name: str
    time_s: float
    ranks: int
    bytes: int


@dataclass(frozen=True)
class Holder:
    """`before_bytes` is at the first of two snapshots."""

    frames: list[str]
    function: str
    file: str | None
    line: int | None
    kind: str
    owner: str
    before_bytes: int
    bytes: int


@dataclass(frozen=True)
class Accessed:
    """A variable, or a line. `accesses` is what its samples stand for, and `latency` their sum."""

    name: str
    samples: int
    accesses: int
    latency: int | None
    share: float
    level: str | None


@dataclass(frozen=True)
class Error:
    kind: str
    message: str
    owner: str
    frames: list[str]
    function: str
    file: str | None
    line: int | None
    ranks: list[int]
    count: int
    leaked_bytes: int | None
    leaked_blocks: int | None


@dataclass(frozen=True)
class MassifPoint:
    rank: int
    time: int
    time_unit: str
    heap_bytes: int
    is_peak: bool


@dataclass(frozen=True)
class CallgrindCost:
    function: str
    module: str
    event: str
    calls: int
    self_value: int
    total_value: int
    share: float


@dataclass(frozen=True)
class Memory:
    run: Run
    scope: Scope
    summary: Summary
    timeline: list[MemoryPoint]
    owners: list[Owner]
    at_peak: list[Site]
    never_freed: list[Site]
    growing: list[Site]
    churn: list[Site]
    snapshots: list[HeapSnapshot]
    variables: list[Accessed]
    lines: list[Accessed]
    errors: list[Error]
    massif: list[MassifPoint]
    costs: list[CallgrindCost]


def memory_summary(connection: Connection, scope: Scope) -> Summary:
    return fetch(connection, Summary, "memory_summary", **vars(scope))[0]


def build_memory(connection: Connection, run: Run, scope: Scope, top: int, points: int) -> Memory:
    check_scope(connection, scope)
    where = vars(scope) | {"top": top}
    # Readings are a tenth of a second apart, or more.
    width_s = max(0.1, (run.elapsed_s or 0) / points)
    sites = {
        name: fetch(connection, Site, "sites", **where, order=by) for name, by in _ORDERS.items()
    }
    return Memory(
        run,
        scope,
        memory_summary(connection, scope),
        fetch(connection, MemoryPoint, "binned_memory", **where, width=width_s),
        fetch(connection, Owner, "owners", **where),
        **sites,
        snapshots=fetch(connection, HeapSnapshot, "snapshots", **where),
        variables=fetch(connection, Accessed, "accessed", **where, by_line=False),
        lines=fetch(connection, Accessed, "accessed", **where, by_line=True),
        errors=fetch(connection, Error, "valgrind_errors", **where),
        massif=fetch(connection, MassifPoint, "massif", **where),
        costs=fetch(connection, CallgrindCost, "callgrind_costs", **where),
    )


def holders(connection: Connection, scope: Scope, names: tuple[str, ...], top: int) -> list[Holder]:
    """At one snapshot, or by their change between two. A name that came again means its last."""
    check_scope(connection, scope)
    known = fetch(connection, HeapSnapshot, "snapshots", **vars(scope))
    for name in names:
        if not any(name in (each.name, str(each.snapshot)) for each in known):
            listed = ", ".join(list(dict.fromkeys(each.name for each in known))[:20])
            remedy = (
                f"It has {listed}."
                if known
                else "They need --perflow=heap, and a marker or `perflow snapshot`."
            )
            raise UsageError(f'run {scope.run} has no snapshot "{name}". {remedy}')
    first = names[0] if names[1:] else None
    return fetch(
        connection, Holder, "holders", **vars(scope), first=first, second=names[-1], top=top
    )
