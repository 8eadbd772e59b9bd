"""OpenMP's tables: its parallel regions, and each thread's part in them."""

from perflow.tables.columns import OF_PROCESS, Tables

TABLES = Tables(
    node={
        "parallel": """process INTEGER, thread INTEGER, frame INTEGER, calls BIGINT, work_s DOUBLE,
            lock_s DOUBLE, led BIGINT, wall_s DOUBLE, team_s DOUBLE, largest_team INTEGER""",
    },
    published={
        "parallel_regions": f"""{OF_PROCESS}, region_id INTEGER, function CODE, module PUBLIC,
            file PATH, line INTEGER, calls BIGINT, threads INTEGER, wall_s DOUBLE, work_s DOUBLE,
            barrier_s DOUBLE, lock_s DOUBLE, imbalance_s DOUBLE""",
        "parallel_threads": f"""{OF_PROCESS}, region_id INTEGER, thread INTEGER, calls BIGINT,
            work_s DOUBLE, barrier_s DOUBLE, lock_s DOUBLE""",
    },
)
