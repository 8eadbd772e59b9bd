"""A run's MPI calls: their time, the sizes of what they moved, and who waited for whom."""

from dataclasses import dataclass, field

from perflow.analysis.query import Connection, fetch
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope
from perflow.analysis.section import ReportSection
from perflow.model.scripts import OWN_SCRIPT
from perflow.symbols.names import SYSTEM_MODULES
from perflow.tables.sources.mpi import MPI_SETUP_CALLS


@dataclass(frozen=True)
class CallTime:
    """`calls`, `bytes` and `wall_s` are sums over ranks."""

    call: str
    calls: int | None  # None where the time comes from samples
    bytes: int | None
    wall_s: float
    mean_s: float
    most_s: float
    most_at_rank: int | None
    unfinished: int


@dataclass(frozen=True)
class Sizes:
    """The transfers of over half `up_to_bytes`, and no more than that."""

    up_to_bytes: int | None
    messages: int
    collectives: int
    one_sided: int
    file_accesses: int


@dataclass(frozen=True)
class Pair:
    sender: int
    receiver: int
    messages: int
    bytes: int


@dataclass(frozen=True)
class Wait:
    call: str
    kind: str
    culprit: int
    wall_s: float
    ranks: list[int]


@dataclass(frozen=True)
class WaitCause:
    """What a rank ran while others waited for it. No function: no sample or pause covers it."""

    culprit: int
    function: str | None
    wall_s: float


@dataclass(frozen=True)
class Waiting:
    waits: list[Wait]
    causes: list[WaitCause]


@dataclass(frozen=True)
class _Merged:
    without_tag: int
    without_peer: int


def call_times(connection: Connection, run: str, rank: int | None) -> list[CallTime]:
    return fetch(connection, CallTime, "mpi_calls", run=run, rank=rank)


def sizes(connection: Connection, run: str, rank: int | None) -> list[Sizes]:
    return fetch(connection, Sizes, "mpi_sizes", run=run, rank=rank)


def pairs(connection: Connection, run: str, rank: int | None) -> list[Pair]:
    return fetch(connection, Pair, "mpi_matrix", run=run, rank=rank)


def waiting(connection: Connection, run: str, rank: int | None, top: int) -> Waiting:
    waits = fetch(connection, Wait, "waits", run=run, rank=rank, top=top)
    if not waits:
        return Waiting([], [])
    where = {"run": run, "culprits": [wait.culprit for wait in waits], "system": [*SYSTEM_MODULES]}
    return Waiting(
        waits, fetch(connection, WaitCause, "wait_causes", **where, own_script=OWN_SCRIPT, top=top)
    )


def with_calls(connection: Connection, runs: list[Run]) -> list[Run]:
    """Of a job's runs, those that used MPI, if any did."""
    query = "SELECT DISTINCT run_id FROM mpi_operations WHERE list_contains(?::VARCHAR[], run_id)"
    found = connection.execute(query, [[run.run_id for run in runs]]).fetchall()
    return [run for run in runs if (run.run_id,) in found] or runs


def why_no_calls(run: Run, rank: int | None) -> str:
    who = f"run {run.run_id}" if rank is None else f"rank {rank} of run {run.run_id}"
    if "nompi" in (run.spec or "").lower().replace(" ", "").split(","):
        return f"{who} has no MPI calls, since its SPEC has nompi. Run it without."
    return (
        f"{who} ({run.app}) has no MPI calls. They are seen only where MPI is a shared library. "
        "`perflow list` shows your other runs."
    )


def gaps(run: Run, calls: list[CallTime]) -> list[str]:
    notes = []
    if any(call.calls is None for call in calls):
        notes.append(
            "MPI's times come from samples. Counts, bytes and peers need the runtime in the ranks, "
            "which --perflow loads."
        )
    elif calls and not run.mpi_library:
        notes.append(
            "Bytes, peers and waits are missing: only calls and times are recorded for an MPI that "
            "has neither Open MPI's, MPICH's nor the standard's ABI, or that was started without "
            "MPI_Init."
        )
    if unfinished := [f"{call.unfinished} in {call.call}" for call in calls if call.unfinished]:
        notes.append(f"Threads were still in a call at the end: {', '.join(unfinished)}.")
    if run.waits_recorded_share is not None:
        notes.append(
            "Waits are estimated from windows spread over the whole run, since there were more "
            f"calls than the record holds. The windows have {100 * run.waits_recorded_share:.3g} % "
            "of its time."
        )
    if run.waits_until_s is not None:
        notes.append(
            f"Waits cover only the first {run.waits_until_s:.3g} s: the spool had no more room. "
            "Profile a shorter run."
        )
    return notes


def merged_notes(connection: Connection, run: str, rank: int | None) -> list[str]:
    (merged,) = fetch(connection, _Merged, "mpi_merged", run=run, rank=rank)
    notes = []
    if merged.without_tag:
        notes.append(
            f"{merged.without_tag:,} transfers found no room for their tag. They count in their "
            "peer's line, as its % SELF."
        )
    if merged.without_peer:
        notes.append(
            f"{merged.without_peer:,} transfers count only in their call's line: the peer is "
            "outside MPI_COMM_WORLD, or found no room."
        )
    return notes


@dataclass(frozen=True)
class MpiSection(ReportSection):
    mpi: list[CallTime] = field(default_factory=list)
    waits: Waiting = field(default_factory=lambda: Waiting([], []))

    @property
    def setup_s(self) -> float:
        """A rank's mean time in starting and ending MPI."""
        return sum(call.mean_s for call in self.mpi if call.call in MPI_SETUP_CALLS)

    def notes(self, run: Run) -> list[str]:
        return gaps(run, self.mpi)


def report_section(connection: Connection, scope: Scope, top: int) -> MpiSection:
    if scope.thread is not None:  # calls are kept by rank
        return MpiSection()
    calls = call_times(connection, scope.run, scope.rank)
    return MpiSection(calls, waiting(connection, scope.run, scope.rank, top))
