"""The columns of every stored table. docs/schema.md and docs/formats.md say what they mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from perflow.errors import DamagedFileError, PerFlowError
from perflow.store.trace_tables import TRACE_TABLES

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 1
FORMAT_KEY = b"perflow.format"
MAX_EVENTS = 8
MPI_SETUP_CALLS = ("MPI_Init", "MPI_Init_thread", "MPI_Finalize")
# The first of the path of instrumented calls that were only counted.
UNTIMED = "[untimed]"

Row = dict[str, Any]
Columns = dict[str, str]


def _columns(text: str) -> Columns:
    return dict(column.split() for column in text.split(","))


_JOB = """cluster VARCHAR, job_id BIGINT, array_job_id BIGINT, array_task_id BIGINT,
    het_job_id BIGINT, het_job_offset INTEGER, restart INTEGER, account VARCHAR, partition VARCHAR,
    job_name VARCHAR, job_nodes INTEGER, job_cpus INTEGER, time_limit_s DOUBLE"""
_HOST = """host VARCHAR, cpu_model VARCHAR, kernel VARCHAR, microcode VARCHAR, governor VARCHAR,
    huge_pages VARCHAR, peak_memory_bytes BIGINT, cpus_online INTEGER, threads_per_core INTEGER,
    topology VARCHAR"""
_MPI_TOTALS = """call VARCHAR, operation VARCHAR, peer INTEGER, mpi_tag INTEGER, calls BIGINT,
    wall_s DOUBLE, least_s DOUBLE, most_s DOUBLE, squared_s DOUBLE, transfers BIGINT, bytes BIGINT,
    least_bytes BIGINT, most_bytes BIGINT, squared_bytes DOUBLE, unfinished BIGINT"""
_MPI_SIZES = "call VARCHAR, operation VARCHAR, up_to_bytes BIGINT, transfers BIGINT"
_FILE = """path VARCHAR, interface VARCHAR, reads BIGINT, writes BIGINT, bytes_read BIGINT,
    bytes_written BIGINT, opens BIGINT, closes BIGINT, seeks BIGINT, stats BIGINT, syncs BIGINT,
    changes BIGINT, read_s DOUBLE, write_s DOUBLE, sync_s DOUBLE, metadata_s DOUBLE,
    read_sizes BIGINT[], write_sizes BIGINT[]"""
_FOOTPRINT = """resident_bytes BIGINT, most_resident_bytes BIGINT, virtual_bytes BIGINT,
    heap_bytes BIGINT, most_heap_bytes BIGINT"""
_HEAP_FACTS = "heap_mode VARCHAR, heap_peak_bytes BIGINT, access_kind VARCHAR, lost_accesses BIGINT"
_SITE = "frames VARCHAR[], owner VARCHAR, function VARCHAR, file VARCHAR, line INTEGER"
_HEAP_SITE = """site_id INTEGER, kind VARCHAR, allocations BIGINT, allocated_bytes BIGINT,
    peak_bytes BIGINT, leaked_bytes BIGINT, leaked_blocks BIGINT, most_bytes BIGINT,
    growth_bytes_per_s DOUBLE, brief_allocations BIGINT, bytes_read BIGINT, bytes_written BIGINT"""
_HEAP_SHARE = "snapshot INTEGER, name VARCHAR, site_id INTEGER, bytes BIGINT"
_REGION = """path VARCHAR[], calls BIGINT, unfinished INTEGER, total_wall_s DOUBLE,
    self_wall_s DOUBLE, least_s DOUBLE, most_s DOUBLE, squared_s DOUBLE, grown_bytes BIGINT,
    self_grown_bytes BIGINT"""
_INSTRUMENTED = """kind VARCHAR, name VARCHAR, module VARCHAR, file VARCHAR, line INTEGER,
    address BIGINT, ran BOOLEAN"""
_LOOP = """function VARCHAR, module VARCHAR, file VARCHAR, line INTEGER, address BIGINT,
    parent BIGINT, iterations BIGINT, self_s DOUBLE, total_s DOUBLE"""
_ACCESS = """thread INTEGER, clock BIGINT, ip BIGINT, variable VARCHAR, variable_kind VARCHAR,
    address BIGINT, latency BIGINT, data_source BIGINT, level VARCHAR, period BIGINT, cpu INTEGER"""
_VALGRIND_ERROR = f"""kind VARCHAR, message VARCHAR, {_SITE}, count BIGINT, leaked_bytes BIGINT,
    indirect_bytes BIGINT, leaked_blocks BIGINT"""
_MASSIF = """snapshot INTEGER, time BIGINT, time_unit VARCHAR, heap_bytes BIGINT,
    extra_bytes BIGINT, stack_bytes BIGINT, is_peak BOOLEAN"""
_CALLGRIND_COST = """dump VARCHAR, function VARCHAR, module VARCHAR, file VARCHAR, event VARCHAR,
    is_first BOOLEAN, self_value BIGINT, total_value BIGINT, calls BIGINT"""
_CALLGRIND_CALL = "dump VARCHAR, caller VARCHAR, callee VARCHAR, calls BIGINT, value BIGINT"
_OF_PROCESS = "run_id VARCHAR, rank INTEGER, process_id INTEGER"
# The parts of a run's time. They are disjoint, and add up to its elapsed time.
PARTS = (
    "compute_s", "mpi_s", "spin_s", "io_s", "system_s", "waiting_for_cpu_s", "blocked_s",
    "unexplained_s",
)  # fmt: skip
_PARTS = ", ".join(f"{part} DOUBLE" for part in PARTS)
# What Slurm's accounting adds to a run, once its job has ended.
_ACCOUNTED = """accounting VARCHAR, energy_j DOUBLE, job_state VARCHAR, job_elapsed_s DOUBLE,
    job_memory_bytes BIGINT, job_energy_j DOUBLE"""
ACCOUNTED_FACTS = tuple(_columns(_ACCOUNTED))
JOB_FACTS = tuple(_columns(_JOB))
HOST_FACTS = tuple(_columns(_HOST))

# What one node delivers for one run. Instants are Unix nanoseconds; ids are the file's own.
NODE_TABLES = {
    "step": _columns(f"""run_id VARCHAR, kind VARCHAR, step_id VARCHAR, {_JOB}, {_HOST},
        submitted_ns BIGINT, slurm_ending VARCHAR, command VARCHAR, spec VARCHAR, tag VARCHAR,
        requested_hz INTEGER, unwind VARCHAR, events VARCHAR[], nodes INTEGER, tasks INTEGER,
        cpus INTEGER, mem_limit_bytes BIGINT, started_ns BIGINT, ended_ns BIGINT,
        oom_kills INTEGER, launched_others BOOLEAN, lost_processes INTEGER, automatic BOOLEAN,
        omissions VARCHAR[], brief_processes BIGINT, brief_cpu_s DOUBLE"""),
    "task": _columns("""task INTEGER, pid INTEGER, exit_code INTEGER, signal INTEGER,
        started_ns BIGINT, ended_ns BIGINT"""),
    "process": _columns(f"""process INTEGER, parent INTEGER, pid INTEGER, rank INTEGER,
        mpi_size INTEGER, role VARCHAR, exe VARCHAR, arguments VARCHAR[], environment VARCHAR[],
        started_ns BIGINT, ended_ns BIGINT, ending VARCHAR, exit_code INTEGER, signal INTEGER,
        user_s DOUBLE, system_s DOUBLE, max_rss_bytes BIGINT, cpus INTEGER[],
        lost_samples BIGINT, slowdown INTEGER, handler_s DOUBLE, paced_s DOUBLE,
        display VARCHAR[], mpi_library VARCHAR, world_size INTEGER, mpi_calls VARCHAR[],
        io_wrapped BOOLEAN, lost_records BIGINT, lost_events BIGINT, heap_peak_ns BIGINT,
        {_HEAP_FACTS}"""),
    "thread": _columns("""process INTEGER, thread INTEGER, tid INTEGER, name VARCHAR,
        sampled_event VARCHAR, started_ns BIGINT, ended_ns BIGINT, user_s DOUBLE, system_s DOUBLE,
        waiting_for_cpu_s DOUBLE, cpus INTEGER[], mpi_s DOUBLE, mpi_off_cpu_s DOUBLE,
        mpi_waiting_s DOUBLE, io_s DOUBLE, io_off_cpu_s DOUBLE, io_waiting_s DOUBLE"""),
    "counter": _columns("process INTEGER, event VARCHAR, value BIGINT, status VARCHAR"),
    "module": _columns("module INTEGER, path VARCHAR, build_id VARCHAR, binary VARCHAR"),
    "frame": _columns("frame INTEGER, parent INTEGER, module INTEGER, address BIGINT"),
    "sample": _columns(
        """process INTEGER, thread INTEGER, time_us BIGINT, frame INTEGER, status INTEGER,
        samples BIGINT, weight_us BIGINT, cpu INTEGER, """
        + ", ".join(f"count_{i} BIGINT" for i in range(MAX_EVENTS))
    ),
    "mpi": _columns(f"process INTEGER, {_MPI_TOTALS}"),
    "mpi_size": _columns(f"process INTEGER, {_MPI_SIZES}"),
    "mpi_event": _columns("""process INTEGER, thread INTEGER, kind INTEGER, call INTEGER,
        channel BIGINT, peer INTEGER, tag INTEGER, size INTEGER, posted_ns BIGINT,
        pending_ns BIGINT, waited_ns BIGINT"""),
    "pause": _columns("""process INTEGER, thread INTEGER, frame INTEGER, status INTEGER,
        began_ns BIGINT, ended_ns BIGINT"""),
    "parallel": _columns("""process INTEGER, thread INTEGER, frame INTEGER, calls BIGINT,
        work_s DOUBLE, lock_s DOUBLE, led BIGINT, wall_s DOUBLE, team_s DOUBLE,
        largest_team INTEGER"""),
    "file": _columns(f"process INTEGER, {_FILE}"),
    "footprint": _columns(f"process INTEGER, time_us BIGINT, {_FOOTPRINT}"),
    "heap_site": _columns(f"process INTEGER, frame INTEGER, {_HEAP_SITE}"),
    "heap_share": _columns(f"process INTEGER, time_us BIGINT, {_HEAP_SHARE}"),
    "region": _columns(f"process INTEGER, {_REGION}"),
    "instrumented": _columns(_INSTRUMENTED),
    "loop": _columns(f"process INTEGER, {_LOOP}"),
    "access": _columns(f"""process INTEGER, time_us BIGINT, frame INTEGER, owner INTEGER,
        data_module INTEGER, data_address BIGINT, {_ACCESS}"""),
    "valgrind_error": _columns(f"process INTEGER, {_VALGRIND_ERROR}"),
    "massif": _columns(f"process INTEGER, {_MASSIF}"),
    "callgrind_cost": _columns(f"process INTEGER, {_CALLGRIND_COST}"),
    "callgrind_call": _columns(f"process INTEGER, {_CALLGRIND_CALL}"),
    **{name: _columns(f"process INTEGER, {own}") for name, own in TRACE_TABLES.items()},
    # Only in an import whose frames came with their names.
    "name": _columns("""module INTEGER, address BIGINT, function VARCHAR, file VARCHAR,
        line INTEGER"""),
}

# What symbolizing hands to summarizing: an address's functions, outermost first.
NAMES = _columns("""path VARCHAR, binary VARCHAR, address BIGINT, functions VARCHAR[],
    file VARCHAR, line INTEGER, named BOOLEAN, readable BOOLEAN""")
VARIABLES = _columns("path VARCHAR, binary VARCHAR, start BIGINT, size BIGINT, name VARCHAR")

TABLES = {
    "runs": _columns(f"""run_id VARCHAR, kind VARCHAR, step_id VARCHAR, steps VARCHAR[], {_JOB},
        submitted_at TIMESTAMPTZ, user_name VARCHAR, app VARCHAR, interpreter VARCHAR,
        command VARCHAR, arguments VARCHAR[], environment VARCHAR[], tag VARCHAR,
        started_at TIMESTAMPTZ, elapsed_s DOUBLE, nodes INTEGER, nodes_reported INTEGER,
        ranks INTEGER, threads INTEGER, cpus_allocated INTEGER, mem_limit_bytes BIGINT,
        state VARCHAR, exit_code INTEGER, signal INTEGER, clean_exit BOOLEAN,
        only_launched BOOLEAN, spec VARCHAR, unwind VARCHAR, sampled_event VARCHAR,
        requested_hz INTEGER, sample_hz DOUBLE, samples BIGINT, lost_samples BIGINT,
        lost_processes INTEGER, cpu_s DOUBLE, unsymbolized_s DOUBLE, parts VARCHAR[],
        mpi_library VARCHAR, lost_records BIGINT, io_recorded BOOLEAN, waits_until_s DOUBLE,
        memory_units VARCHAR, timing_units VARCHAR, display_precision VARCHAR,
        automatic BOOLEAN, omissions VARCHAR[], brief_processes BIGINT, brief_cpu_s DOUBLE,
        stored_at TIMESTAMPTZ, node_bytes BIGINT, {_ACCOUNTED}"""),
    "hosts": _columns(f"run_id VARCHAR, {_HOST}, clock_offset_s DOUBLE"),
    "ranks": _columns("""run_id VARCHAR, rank INTEGER, host VARCHAR, cpu_binding VARCHAR,
        threads INTEGER, elapsed_s DOUBLE, user_s DOUBLE, system_s DOUBLE,
        waiting_for_cpu_s DOUBLE, cpu_s DOUBLE, mpi_s DOUBLE, max_rss_bytes BIGINT"""),
    "processes": _columns(f"""run_id VARCHAR, process_id INTEGER, parent_id INTEGER, rank INTEGER,
        host VARCHAR, pid INTEGER, exe VARCHAR, command VARCHAR, started_at TIMESTAMPTZ,
        elapsed_s DOUBLE, ending VARCHAR, exit_code INTEGER, signal INTEGER, user_s DOUBLE,
        system_s DOUBLE, max_rss_bytes BIGINT, samples BIGINT, lost_samples BIGINT,
        slowdown INTEGER, handler_s DOUBLE, max_virtual_bytes BIGINT, grown_bytes BIGINT,
        grown_from_s DOUBLE, heap_peak_s DOUBLE, {_HEAP_FACTS}"""),
    "threads": _columns("""run_id VARCHAR, process_id INTEGER, rank INTEGER, thread INTEGER,
        tid INTEGER, name VARCHAR, sampled_event VARCHAR, elapsed_s DOUBLE, user_s DOUBLE,
        system_s DOUBLE, waiting_for_cpu_s DOUBLE, mpi_s DOUBLE, cpu_binding VARCHAR"""),
    "modules": _columns("""run_id VARCHAR, module VARCHAR, path VARCHAR, build_id VARCHAR,
        self_s DOUBLE, unsymbolized_s DOUBLE, readable BOOLEAN"""),
    "functions": _columns("""run_id VARCHAR, function VARCHAR, module VARCHAR, category VARCHAR,
        self_s DOUBLE, total_s DOUBLE"""),
    "lines": _columns("""run_id VARCHAR, function VARCHAR, module VARCHAR, file VARCHAR,
        line INTEGER, self_s DOUBLE"""),
    "counters": _columns(
        "run_id VARCHAR, rank INTEGER, event VARCHAR, value BIGINT, status VARCHAR"
    ),
    "function_events": _columns("""run_id VARCHAR, function VARCHAR, module VARCHAR, event VARCHAR,
        self_value BIGINT, total_value BIGINT"""),
    # A call path is stored once per run. The three tables below it refer to it.
    "paths": _columns("""run_id VARCHAR, path_id INTEGER, frames VARCHAR[], modules VARCHAR[],
        category VARCHAR, status VARCHAR"""),
    "path_samples": _columns("""run_id VARCHAR, rank INTEGER, process_id INTEGER, thread INTEGER,
        path_id INTEGER, samples BIGINT, cpu_s DOUBLE"""),
    "path_events": _columns("""run_id VARCHAR, rank INTEGER, process_id INTEGER, thread INTEGER,
        path_id INTEGER, event VARCHAR, value BIGINT"""),
    "path_times": _columns("""run_id VARCHAR, rank INTEGER, process_id INTEGER, thread INTEGER,
        path_id INTEGER, time_s DOUBLE, width_s DOUBLE, samples BIGINT, cpu_s DOUBLE"""),
    "mpi_operations": _columns(f"run_id VARCHAR, rank INTEGER, process_id INTEGER, {_MPI_TOTALS}"),
    "mpi_sizes": _columns(f"run_id VARCHAR, rank INTEGER, process_id INTEGER, {_MPI_SIZES}"),
    "waits": _columns("""run_id VARCHAR, rank INTEGER, call VARCHAR, kind VARCHAR, culprit INTEGER,
        peer INTEGER, wall_s DOUBLE"""),
    "path_waits": _columns("run_id VARCHAR, culprit INTEGER, path_id INTEGER, wall_s DOUBLE"),
    "files": _columns(f"run_id VARCHAR, rank INTEGER, process_id INTEGER, {_FILE}"),
    "parallel_regions": _columns("""run_id VARCHAR, rank INTEGER, process_id INTEGER,
        region_id INTEGER, function VARCHAR, module VARCHAR, file VARCHAR, line INTEGER,
        calls BIGINT, threads INTEGER, wall_s DOUBLE, work_s DOUBLE, barrier_s DOUBLE,
        lock_s DOUBLE, imbalance_s DOUBLE"""),
    "parallel_threads": _columns("""run_id VARCHAR, rank INTEGER, process_id INTEGER,
        region_id INTEGER, thread INTEGER, calls BIGINT, work_s DOUBLE, barrier_s DOUBLE,
        lock_s DOUBLE"""),
    "memory": _columns(f"{_OF_PROCESS}, time_s DOUBLE, {_FOOTPRINT}"),
    "heap_sites": _columns(f"{_OF_PROCESS}, {_SITE}, {_HEAP_SITE}"),
    "heap_shares": _columns(f"{_OF_PROCESS}, time_s DOUBLE, {_HEAP_SHARE}"),
    "region_calls": _columns(f"{_OF_PROCESS}, {_REGION}"),
    "instrumented": _columns(f"run_id VARCHAR, {_INSTRUMENTED}"),
    "loops": _columns(f"{_OF_PROCESS}, {_LOOP}"),
    "memory_accesses": _columns(f"""{_OF_PROCESS}, time_s DOUBLE, function VARCHAR, module VARCHAR,
        file VARCHAR, line INTEGER, {_ACCESS}"""),
    "valgrind_errors": _columns(f"{_OF_PROCESS}, {_VALGRIND_ERROR}"),
    "massif": _columns(f"{_OF_PROCESS}, {_MASSIF}"),
    "callgrind_costs": _columns(f"{_OF_PROCESS}, {_CALLGRIND_COST}"),
    "callgrind_calls": _columns(f"{_OF_PROCESS}, {_CALLGRIND_CALL}"),
    **{name: _columns(f"{_OF_PROCESS}, {own}") for name, own in TRACE_TABLES.items()},
    "rank_verdicts": _columns(f"""run_id VARCHAR, rank INTEGER, {_PARTS}, useful_s DOUBLE,
        cores INTEGER"""),
    "verdicts": _columns(f"""run_id VARCHAR, elapsed_s DOUBLE, {_PARTS}, unused_cores DOUBLE,
        load_balance DOUBLE, communication_efficiency DOUBLE, parallel_efficiency DOUBLE"""),
    "findings": _columns("""run_id VARCHAR, kind VARCHAR, message VARCHAR, cost_s DOUBLE,
        evidence VARCHAR, next_step VARCHAR, ranks INTEGER[], function VARCHAR"""),
}


@cache
def _arrow_type(name: str) -> pa.DataType:
    import pyarrow as pa

    if name.endswith("[]"):
        return pa.list_(pa.field("element", _arrow_type(name[:-2])))
    types: dict[str, pa.DataType] = {
        "VARCHAR": pa.string(),
        "INTEGER": pa.int32(),
        "BIGINT": pa.int64(),
        "DOUBLE": pa.float64(),
        "BOOLEAN": pa.bool_(),
        "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
    }
    return types[name]


def arrow_schema(columns: Columns) -> pa.Schema:
    import pyarrow as pa

    fields = [pa.field(name, _arrow_type(kind)) for name, kind in columns.items()]
    return pa.schema(fields, metadata={FORMAT_KEY: str(FORMAT_VERSION).encode()})


def storable(value: Any) -> Any:
    """Paths and arguments are any bytes, and Parquet's text is UTF-8: escape what is not."""
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return [storable(item) for item in value] if isinstance(value, list | tuple) else value


def from_rows(columns: Columns, rows: Iterable[Row]) -> pa.Table:
    """A column that a row leaves out is NULL."""
    import pyarrow as pa

    rows = list(rows)
    if unknown := {name for row in rows for name in row} - columns.keys():
        raise KeyError(f"not in the schema: {sorted(unknown)}")
    schema = arrow_schema(columns)
    try:
        return pa.Table.from_pylist(rows, schema)
    except UnicodeEncodeError:
        rows = [{name: storable(value) for name, value in row.items()} for row in rows]
        return pa.Table.from_pylist(rows, schema)


_NULLS: dict[pa.DataType, pa.Array[Any]] = {}


def nulls(count: int, kind: Any) -> pa.Array[Any]:
    """They share their memory. Most of a sample's counts are NULL, and new pages are slow."""
    import pyarrow as pa

    if kind not in _NULLS or len(_NULLS[kind]) < count:
        _NULLS[kind] = pa.nulls(count, kind)
    return _NULLS[kind].slice(0, count)


def from_arrays(columns: Columns, count: int, arrays: Mapping[str, Any]) -> pa.Table:
    """Each value is an array of `count`, or one value for all rows. A column left out is NULL."""
    import pyarrow as pa

    schema = arrow_schema(columns)
    filled: list[pa.Array[Any] | pa.ChunkedArray[Any]] = []
    for field in schema:
        value = arrays.get(field.name)
        if value is None:
            filled.append(nulls(count, field.type))
        elif isinstance(value, pa.Array | pa.ChunkedArray):
            # A cast imports pyarrow.compute, which is slow for the collector.
            filled.append(value if value.type == field.type else value.cast(field.type))
        elif isinstance(value, str | int | float):
            filled.append(pa.repeat(pa.scalar(value, field.type), count))
        else:
            filled.append(pa.array(value, field.type))
    return pa.Table.from_arrays(filled, schema=schema)


def check_version(version: object, what: object) -> None:
    if version == FORMAT_VERSION:
        return
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise PerFlowError(
            f"{what} has format {version}, and this PerFlow reads up to {FORMAT_VERSION}. "
            "Upgrade PerFlow."
        )
    raise DamagedFileError(f"{what} carries no format version of PerFlow's.")
