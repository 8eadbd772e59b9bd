"""The job is near its limit of memory, or was killed at it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.model.peak_memory import peak_of_lives
from perflow.text import percent, seconds, size

_NEAR_LIMIT = 0.9
_PROCESSES = """SELECT run_id, host, rank, max_rss_bytes, grown_bytes, grown_from_s,
        epoch_us(started_at) AS started_us, started_us + floor(elapsed_s * 1e6)::BIGINT AS ended_us
    FROM processes SEMI JOIN (FROM runs WHERE mem_limit_bytes > 0) USING (run_id)"""


@dataclass(frozen=True)
class _Process:
    host: str
    rank: int | None
    started_us: int
    ended_us: int
    max_rss_bytes: int | None
    grown_bytes: int | None
    grown_from_s: float | None


def _peak(run: RunTables, host: str, processes: list[_Process]) -> int:
    """Without the observer, a node's peak has cached files, and resident sizes share pages."""
    if run.hosts[host].observer_cpu_s is not None:
        return run.hosts[host].peak_memory_bytes or 0
    resident = peak_of_lives((p.started_us, p.ended_us, p.max_rss_bytes) for p in processes)
    return min(resident or 0, run.hosts[host].peak_memory_bytes or 0)


@rule("memory")
def near_limit(run: RunTables) -> Iterator[Finding]:
    if not (limit := run.row.mem_limit_bytes):
        return
    by_host = defaultdict(list)
    for process in run.rows(_Process, _PROCESSES):
        by_host[process.host].append(process)
    peaks = {host: _peak(run, host, processes) for host, processes in by_host.items()}
    host = max(peaks, key=lambda host: peaks[host])
    was_killed = run.row.state == "OUT_OF_MEMORY"
    if not (was_killed or peaks[host] >= _NEAR_LIMIT * limit):
        return
    evidence, ranks = f"{host} held {size(peaks[host])} of {size(limit)}.", []
    in_ranks = [(process.rank, process) for process in by_host[host] if process.rank is not None]
    if sizes := [(p.max_rss_bytes, rank) for rank, p in in_ranks if p.max_rss_bytes]:
        held, rank = max(sizes)
        evidence += f" {run.noun.capitalize()} {rank} had {size(held)}."
        ranks = [rank]
    if growths := [(p.grown_bytes, rank, p.grown_from_s) for rank, p in in_ranks if p.grown_bytes]:
        grown, rank, from_s = max(growths)
        evidence += (
            f" {run.noun.capitalize()} {rank} grew by {size(grown)}, from {seconds(from_s)} on."
        )
    yield Finding(
        "memory",
        run.row.elapsed_s if was_killed else 0.0,
        "The job was killed for using too much memory."
        if was_killed
        else f"Memory reached {percent(peaks[host], limit)} of the limit on {host}.",
        evidence,
        f"Raise --mem, or put fewer {run.noun}s on each node. --perflow=heap says what holds it.",
        ranks,
    )


RULES = (near_limit,)
