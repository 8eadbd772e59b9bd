"""MPI's tables: totals by call, peer and tag; sizes of transfers; and who waited for whom."""

from perflow.tables.columns import Tables, passed_through

MPI_SETUP_CALLS = ("MPI_Init", "MPI_Init_thread", "MPI_Finalize")

_TOTALS = """call PUBLIC, operation PUBLIC, peer INTEGER, mpi_tag INTEGER, calls BIGINT,
    wall_s DOUBLE, least_s DOUBLE, most_s DOUBLE, squared_s DOUBLE, transfers BIGINT, bytes BIGINT,
    least_bytes BIGINT, most_bytes BIGINT, squared_bytes DOUBLE, unfinished BIGINT"""
_SIZES = "call PUBLIC, operation PUBLIC, up_to_bytes BIGINT, transfers BIGINT"

_WAITS = Tables(
    node={
        "mpi_event": """process INTEGER, thread INTEGER, kind INTEGER, call INTEGER,
            channel BIGINT, peer INTEGER, tag INTEGER, size INTEGER, posted_ns BIGINT,
            pending_ns BIGINT, waited_ns BIGINT, sequence BIGINT""",
        "mpi_gap": "process INTEGER, period_ns BIGINT, from_ns BIGINT, to_ns BIGINT",
    },
    published={
        "waits": """run_id PUBLIC, rank INTEGER, call PUBLIC, kind PUBLIC, culprit INTEGER,
            peer INTEGER, wall_s DOUBLE""",
        "path_waits": "run_id PUBLIC, culprit INTEGER, path_id INTEGER, wall_s DOUBLE",
    },
)

TABLES = (
    passed_through("mpi", "mpi_operations", _TOTALS)
    + passed_through("mpi_size", "mpi_sizes", _SIZES)
    + _WAITS
)
