"""File calls so small that each costs more than its bytes."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.text import count, plural, seconds, size

_TINY_BYTES = 4096
_MANY_ACCESSES = 1000
# A stdio call that takes this long has reached the kernel, so its buffer did not save it.
_UNBUFFERED_S = 1e-6

# Each process's reads of a file, and its writes, with their share of the file's other calls.
_FILE_CALLS = f"""SELECT run_id, 'on ' || path AS place, calls, bytes,
        own_s + metadata_s * calls / greatest(1, reads + writes) AS wall_s
    FROM (
        SELECT *, unnest([reads, writes]) AS calls, unnest([bytes_read, bytes_written]) AS bytes,
            unnest([read_s, write_s + sync_s]) AS own_s
        FROM files)
    WHERE interface != 'stdio' OR syncs * 4 > calls OR own_s >= calls * {_UNBUFFERED_S}"""
_MPI_CALLS = """SELECT run_id, 'through ' || call AS place, transfers AS calls, bytes, wall_s
    FROM mpi_operations WHERE operation IN ('read', 'write')"""


@dataclass(frozen=True)
class _TinyAccesses:
    calls: int
    bytes: int
    wall_s: float
    places: int
    worst_place: str
    worst_s: float


def _tiny(calls: str) -> str:
    return f"""SELECT run_id, sum(calls)::BIGINT AS calls, sum(bytes)::BIGINT AS bytes,
            sum(spent_s) AS wall_s, count(*) AS places, arg_max(place, spent_s) AS worst_place,
            max(spent_s) AS worst_s
        FROM (
            SELECT run_id, place, sum(calls) AS calls, sum(bytes) AS bytes, sum(wall_s) AS spent_s
            FROM ({calls}) WHERE bytes / {_TINY_BYTES} < calls GROUP BY run_id, place)
        GROUP BY run_id"""


@rule("tiny_io")
def tiny_io(run: RunTables) -> Iterator[Finding]:
    # With `io`, what MPI-IO does is there twice: as its own calls, and as the files' calls.
    sides = [
        row for calls in (_FILE_CALLS, _MPI_CALLS) for row in run.rows(_TinyAccesses, _tiny(calls))
    ]
    if not sides:
        return
    tiny = max(sides, key=lambda side: side.wall_s)
    cost_s = min(run.runtime_s, tiny.wall_s / run.cores)
    if tiny.calls < _MANY_ACCESSES or not run.is_notable(cost_s):
        return
    is_in_one = tiny.worst_s > tiny.wall_s / 2
    where = tiny.worst_place if is_in_one else f"over {plural(tiny.places, 'file')}"
    yield Finding(
        "tiny_io",
        cost_s,
        f"Tiny I/O: {count(tiny.calls)} reads and writes of {size(tiny.bytes / tiny.calls)} on "
        f"average, {where}.",
        f"Calls of under {size(_TINY_BYTES)} took {seconds(tiny.wall_s)}"
        + (f", summed over {run.noun}s." if run.ranks[1:] else "."),
        "Buffer them into calls of 1 MiB or more, flush less often, and use fewer files.",
        explains=("system", "blocked"),
    )


RULES = (tiny_io,)
