"""The job asked for far more memory or time than it used."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.text import percent, seconds, size

_GIB = 1 << 30
_LITTLE_MEMORY, _LITTLE_TIME = 0.25, 0.1
# Below these, a smaller request would not start any sooner.
_LEAST_UNUSED_BYTES, _LEAST_UNUSED_BYTES_PER_CPU, _LEAST_LIMIT_S = 2 * _GIB, _GIB, 3600
_LARGEST = """SELECT program FROM programs WHERE run_id = $run AND peak_memory_bytes > 0
    ORDER BY peak_memory_bytes DESC, program LIMIT 1"""


@dataclass(frozen=True)
class _Program:
    program: str


def _is_whole_job(run: RunTables) -> bool:
    """A job of several steps is judged by `perflow efficiency`, which sees all of them."""
    row = run.row
    if row.step_id == "batch":
        return row.launched_others is False
    return row.step_id == "0" and row.is_batch_job is False and row.cpus_allocated == row.job_cpus


def _memory(run: RunTables, next_step: str) -> Iterator[Finding]:
    limit, hosts = run.row.mem_limit_bytes, run.hosts.values()
    peaks = [host.peak_memory_bytes for host in hosts if host.peak_memory_bytes is not None]
    if not limit or len(peaks) < run.row.nodes:
        return
    cpus = max(host.cpus_allocated or 1 for host in hosts)
    least = max(_LEAST_UNUSED_BYTES, _LEAST_UNUSED_BYTES_PER_CPU * cpus)
    if (peak := max(peaks)) < _LITTLE_MEMORY * limit and limit - peak >= least:
        yield Finding(
            "memory_request",
            0.0,
            f"The job used {size(peak)} of the {size(limit)} of memory that it requested"
            + (" for each node" if peaks[1:] else "")
            + "".join(f", most of all for {each.program}" for each in run.query(_Program, _LARGEST))
            + ".",
            "No other job could use the rest, and a job that asks for less can start sooner.",
            f"Lower --mem. {next_step}",
        )


@rule("memory_request", "time_request")
def large_request(run: RunTables) -> Iterator[Finding]:
    row = run.row
    if row.state != "COMPLETED" or not _is_whole_job(run):
        return
    next_step = f"`perflow efficiency {row.job_id}` gives a safe value."
    yield from _memory(run, next_step)
    limit_s = row.time_limit_s or 0
    if limit_s >= _LEAST_LIMIT_S and row.elapsed_s < _LITTLE_TIME * limit_s:
        yield Finding(
            "time_request",
            0.0,
            f"The job that ran {row.app} took {seconds(row.elapsed_s)}, and its time limit was "
            f"{seconds(limit_s)}.",
            f"That is {percent(row.elapsed_s, limit_s)}. Slurm can fit a short job into gaps that "
            "a long one must wait out.",
            f"Lower --time. {next_step}",
        )


RULES = (large_request,)
