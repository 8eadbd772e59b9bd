"""What `perflow report` says of one run."""

from dataclasses import dataclass, field, replace

from perflow.analysis.mpi import CallTime, Waiting, call_times, gaps, waiting
from perflow.analysis.quality import Quality, quality_notes
from perflow.analysis.query import Connection, fetch
from perflow.analysis.runs import Run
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
class HotFunction:
    function: str
    module: str
    category: str
    self_s: float
    total_s: float
    events: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class HotLine:
    function: str
    file: str
    line: int
    self_s: float


@dataclass(frozen=True)
class Spread:
    """Compute seconds across ranks, in one function or (None) in all."""

    function: str | None
    least_s: float
    mean_s: float
    most_s: float
    busiest_rank: int


@dataclass(frozen=True)
class Counter:
    event: str
    value: int | None
    status: str
    ranks_without: int


@dataclass(frozen=True)
class Category:
    category: str
    cpu_s: float


@dataclass(frozen=True)
class Machine:
    hosts: list[str]
    cpu_models: list[str]
    max_rss_bytes: int | None
    max_virtual_bytes: int | None
    resident_over_time: list[int]  # of the process that was largest, in up to 20 steps


@dataclass(frozen=True)
class Verdict:
    """The parts are wall seconds, averaged over ranks. The last four are fractions."""

    elapsed_s: float
    compute_s: float
    mpi_s: float
    spin_s: float
    io_s: float
    system_s: float
    waiting_for_cpu_s: float
    blocked_s: float
    unexplained_s: float
    unused_cores: float | None
    load_balance: float | None
    communication_efficiency: float | None
    parallel_efficiency: float | None


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    cost_s: float
    evidence: str
    next_step: str
    ranks: list[int]
    function: str | None


@dataclass(frozen=True)
class Region:
    """An OpenMP region. `wall_s` and `imbalance_s` are means over ranks, and the rest sums."""

    function: str
    file: str | None
    line: int | None
    calls: int
    threads: int
    wall_s: float
    work_s: float
    barrier_s: float
    lock_s: float
    imbalance_s: float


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
class Report:
    run: Run
    scope: Scope
    verdict: Verdict | None
    findings: list[Finding]
    mpi: list[CallTime]
    waits: Waiting
    regions: list[Region]
    files: list[File]
    machine: Machine
    cpu_s: float
    categories: list[Category]
    functions: list[HotFunction]
    lines: list[HotLine]
    imbalance: list[Spread]
    counters: list[Counter]
    quality: Quality
    notes: list[str]


@dataclass(frozen=True)
class _FunctionEvent:
    function: str
    module: str
    event: str
    value: int


@dataclass(frozen=True)
class _Parts:
    first_rank: int | None
    last_rank: int | None
    has_rank: bool | None
    last_thread: int | None


def check_scope(connection: Connection, scope: Scope) -> None:
    if scope.is_whole:
        return
    (parts,) = fetch(connection, _Parts, "parts", **vars(scope))
    if scope.rank is not None and not parts.has_rank:
        ranks = "none" if parts.last_rank is None else f"{parts.first_rank} to {parts.last_rank}"
        raise UsageError(f"run {scope.run} has no rank {scope.rank}. Its ranks are {ranks}.")
    if scope.thread is not None and scope.thread > (last := parts.last_thread or 0):
        raise UsageError(
            f"run {scope.run} has no thread {scope.thread}. Its threads are 0 to {last}."
        )


def _functions(
    connection: Connection, scope: Scope, top: int, counted: list[str]
) -> list[HotFunction]:
    query = "functions" if scope.is_whole else "functions_of_part"
    functions = fetch(connection, HotFunction, query, **vars(scope), top=top)
    if not counted:
        return functions
    names = [function.function for function in functions]
    found = fetch(connection, _FunctionEvent, "function_events", **vars(scope), functions=names)
    values = {(row.function, row.module, row.event): row.value for row in found}
    return [
        replace(
            f, events={event: values.get((f.function, f.module, event), 0) for event in counted}
        )
        for f in functions
    ]


def build_report(connection: Connection, run: Run, scope: Scope, top: int) -> Report:
    check_scope(connection, scope)
    where = vars(scope)
    categories = fetch(connection, Category, "categories", **where)
    counters = fetch(connection, Counter, "counters", **where)
    counted = [counter.event for counter in counters if counter.value is not None]
    (quality,) = fetch(connection, Quality, "quality", **where)
    few = -(-top // 2)
    # These are kept by rank, and not by thread.
    by_rank = where | {"run": scope.run if scope.thread is None else ""}
    calls = call_times(connection, by_rank["run"], scope.rank)
    return Report(
        run=run,
        scope=scope,
        verdict=next(iter(fetch(connection, Verdict, "verdict", **by_rank)), None),
        findings=fetch(connection, Finding, "findings", **by_rank),
        mpi=calls,
        waits=waiting(connection, by_rank["run"], scope.rank, few),
        regions=fetch(connection, Region, "parallel_regions", **by_rank, top=few),
        files=fetch(connection, File, "files", **by_rank, top=few),
        machine=fetch(connection, Machine, "machine", **where)[0],
        cpu_s=sum(category.cpu_s for category in categories),
        categories=categories,
        functions=_functions(connection, scope, top, counted),
        # Lines are stored for the run as a whole.
        lines=fetch(connection, HotLine, "lines", **where, top=few) if scope.is_whole else [],
        imbalance=fetch(connection, Spread, "imbalance", **where, top=3)
        if scope.rank is None
        else [],
        counters=counters,
        quality=quality,
        notes=[*quality_notes(run, quality), *gaps(run, calls)],
    )
