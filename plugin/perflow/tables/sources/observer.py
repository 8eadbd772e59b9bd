"""What the observer adds: the node over time, totals by program, and the shape of a script."""

from perflow.tables.columns import Tables

# The row of `programs` for processes that were too brief to be seen one by one.
BRIEF = "[brief processes]"

_USAGE = """interval_s DOUBLE, cpu_s DOUBLE, memory_bytes BIGINT, bytes_read BIGINT,
    bytes_written BIGINT, suspended_s DOUBLE, stolen_s DOUBLE"""

TABLES = Tables(
    node={"usage": f"time_us BIGINT, {_USAGE}"},
    published={
        "node_usage": f"run_id PUBLIC, host PUBLIC, time_s DOUBLE, {_USAGE}",
        "programs": """run_id PUBLIC, program PUBLIC, processes BIGINT, user_s DOUBLE,
            system_s DOUBLE, peak_memory_bytes BIGINT, bytes_read BIGINT, bytes_written BIGINT""",
        "phases": """run_id PUBLIC, programs PUBLIC[], time_s DOUBLE, wall_s DOUBLE,
            cpu_s DOUBLE""",
        "pipeline_stages": """run_id PUBLIC, rank INTEGER, pipeline INTEGER, stage INTEGER,
            program PUBLIC, wall_s DOUBLE, busy_s DOUBLE, is_slowest BOOLEAN""",
    },
)
