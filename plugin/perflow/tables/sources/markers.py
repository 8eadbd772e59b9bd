"""The table of timed regions: those that a program marks, and its instrumented calls."""

from perflow.tables.columns import passed_through

# The path of an instrumented call that was only counted starts with this.
UNTIMED = "[untimed]"

TABLES = passed_through(
    "region",
    "region_calls",
    """path CODE[], calls BIGINT, unfinished INTEGER, total_wall_s DOUBLE, self_wall_s DOUBLE,
    least_s DOUBLE, most_s DOUBLE, squared_s DOUBLE, grown_bytes BIGINT, self_grown_bytes BIGINT""",
)
