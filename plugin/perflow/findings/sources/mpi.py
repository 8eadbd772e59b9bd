"""MPI's troubles: ranks that are late in turn, copies of one rank, and tiny messages."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import NotRecordedError, RunTables
from perflow.findings.work import mean_by_path
from perflow.model.attribution import responsible_function
from perflow.symbols.names import short_name
from perflow.tables.sources.mpi import MPI_SETUP_CALLS
from perflow.text import count, name_ranks, percent, seconds, size

_TINY_BYTES = 1024
_MANY_A_SECOND = 5000
# Moving this many bytes costs about as much as one more message.
_BYTES_PER_LATENCY = 8192

_CAUSED = "SELECT run_id, culprit, sum(wall_s) AS wall_s FROM waits GROUP BY ALL"
_CHARGED = """SELECT frames, modules, sum(wall_s) AS seconds FROM wait_causes
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], culprit) AND frames IS NOT NULL
    GROUP BY ALL ORDER BY ALL"""
_WORLDS = """SELECT run_id, count(world_size) > 0 AS is_recorded FROM processes GROUP BY ALL"""
_ALONE = """SELECT run_id, exe, command, list(DISTINCT rank ORDER BY rank) AS ranks FROM processes
    WHERE world_size = 1 AND rank IS NOT NULL AND is_spawned IS NULL GROUP BY ALL"""
_OUTGOING = "operation IN ('send', 'collective', 'one_sided')"
_TINY = f"""SELECT run_id, rank, call, sum(transfers)::BIGINT AS transfers FROM mpi_sizes
    WHERE {_OUTGOING} AND up_to_bytes <= {_TINY_BYTES} GROUP BY ALL"""
_TRAFFIC = f"""SELECT rank,
        coalesce(sum(wall_s) FILTER (
            call NOT IN {MPI_SETUP_CALLS} AND NOT starts_with(call, 'MPI_File')), 0) AS wall_s,
        coalesce(sum(transfers + bytes / {_BYTES_PER_LATENCY}) FILTER ({_OUTGOING}), 0) AS latencies
    FROM mpi_operations WHERE run_id = $run GROUP BY rank"""


@dataclass(frozen=True)
class _Caused:
    culprit: int
    wall_s: float


@dataclass(frozen=True)
class _Worlds:
    is_recorded: bool


@dataclass(frozen=True)
class _Alone:
    ranks: list[int]


@dataclass(frozen=True)
class _Tiny:
    rank: int | None
    call: str
    transfers: int


@dataclass(frozen=True)
class _Traffic:
    """A rank's time in communication, and what it sent, in units of one message's latency."""

    rank: int | None
    wall_s: float
    latencies: float


@rule("waiting")
def late_ranks(run: RunTables) -> Iterator[Finding]:
    """Totals hide an imbalance that moves from rank to rank. Waits do not."""
    caused = {row.culprit: row.wall_s for row in run.rows(_Caused, _CAUSED)}
    if not caused:
        return
    waited_s, most_s = sum(caused.values()), max(caused.values())
    # What an uneven load or a lack of CPUs explains has a finding of its own.
    cost_s = waited_s / len(run.ranks) - (run.uneven_s if run.is_notable(run.uneven_s) else 0)
    if not run.is_notable(cost_s - max(rank.waiting_s for rank in run.ranks)):
        return
    worst = [rank for rank, wall_s in caused.items() if wall_s >= most_s / 2]
    blamed = responsible_function(mean_by_path(run, _CHARGED, worst))
    where = f", mostly from {short_name(blamed[0])}" if blamed else ""
    share = percent(sum(caused[rank] for rank in worst), waited_s)
    yield Finding(
        "waiting",
        cost_s,
        f"Ranks take turns to wait: {name_ranks(worst)} came late{where}.",
        f"That caused {share} of {seconds(waited_s)} of waiting, summed over ranks.",
        "Even out each step, or post sends and receives earlier. `perflow mpi --waits` lists them.",
        worst,
        blamed[0] if blamed else None,
    )


@rule("copies")
def copies(run: RunTables) -> Iterator[Finding]:
    if not (library := run.row.mpi_library):
        return
    if not run.rows(_Worlds, _WORLDS)[0].is_recorded:
        raise NotRecordedError
    ranks = max((row.ranks for row in run.rows(_Alone, _ALONE)), key=len, default=[])
    if len(ranks) > 1:
        yield Finding(
            "copies",
            run.row.elapsed_s * (len(ranks) - 1) / len(run.ranks),
            f"This is {len(ranks)} copies of a one-rank job, not one job of {len(ranks)} ranks.",
            "Each ran the same command, and MPI_COMM_WORLD had size 1 in each.",
            f"Launch it with srun --mpi={'pmi2' if library == 'MPICH' else 'pmix'}, or with the "
            f"mpirun of the {library} that it was built with.",
            ranks,
        )


@rule("tiny_messages")
def tiny_messages(run: RunTables) -> Iterator[Finding]:
    ranks = {rank.rank: rank for rank in run.ranks}
    by_call: Counter[str] = Counter()
    for row in run.rows(_Tiny, _TINY) if run.row.mpi_library else ():
        by_call[row.call] += row.transfers if row.rank in ranks else 0
    tiny = by_call.total()
    if not tiny or tiny < _MANY_A_SECOND * run.runtime_s * len(ranks):
        return
    cost_s = latencies = 0.0
    for traffic in run.query(_Traffic, _TRAFFIC):
        if traffic.rank is not None and (rank := ranks.get(traffic.rank)):
            # Waiting for a busier rank, or for a CPU, is not the messages' fault.
            excused_s = max(run.most_work_s - rank.work_s, rank.waiting_s)
            cost_s += max(0.0, traffic.wall_s - excused_s)
            latencies += traffic.latencies
    cost_s *= tiny / max(tiny, latencies) / len(ranks)
    if run.is_notable(cost_s):
        ((call, _),) = by_call.most_common(1)
        yield Finding(
            "tiny_messages",
            cost_s,
            f"Many tiny messages: {count(tiny)} of {size(_TINY_BYTES)} or less, most of "
            f"them by {call}.",
            f"That is {count(tiny / len(ranks) / run.runtime_s)} a second from each rank, so "
            "latency sets the pace.",
            "Pack them into fewer, larger messages. `perflow mpi` shows their peers and tags.",
            function=call,
        )


RULES = (late_ranks, copies, tiny_messages)
