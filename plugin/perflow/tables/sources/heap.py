"""The heap's tables: the call paths that allocate, snapshots, and sampled memory accesses."""

from perflow.tables.columns import OF_PROCESS, Tables

# An allocating call path, and the frame by which it is named.
SITE = "frames CODE[], owner PUBLIC, function CODE, file PATH, line INTEGER"

_ALLOCATIONS = """site_id INTEGER, kind PUBLIC, allocations BIGINT, allocated_bytes BIGINT,
    peak_bytes BIGINT, leaked_bytes BIGINT, leaked_blocks BIGINT, most_bytes BIGINT,
    growth_bytes_per_s DOUBLE, brief_allocations BIGINT, bytes_read BIGINT, bytes_written BIGINT"""
_SHARE = "snapshot INTEGER, name CODE, site_id INTEGER, bytes BIGINT"
_ACCESS = """thread INTEGER, clock BIGINT, ip BIGINT, variable CODE, variable_kind PUBLIC,
    address BIGINT, latency BIGINT, data_source BIGINT, level PUBLIC, period BIGINT, cpu INTEGER"""

TABLES = Tables(
    node={
        "heap_site": f"process INTEGER, frame INTEGER, {_ALLOCATIONS}",
        "heap_share": f"process INTEGER, time_us BIGINT, {_SHARE}",
        "access": f"""process INTEGER, time_us BIGINT, frame INTEGER, owner INTEGER,
            data_module INTEGER, data_address BIGINT, {_ACCESS}""",
    },
    published={
        "heap_sites": f"{OF_PROCESS}, {SITE}, {_ALLOCATIONS}",
        "heap_shares": f"{OF_PROCESS}, time_s DOUBLE, {_SHARE}",
        "memory_accesses": f"""{OF_PROCESS}, time_s DOUBLE, function CODE, module PUBLIC,
            file PATH, line INTEGER, {_ACCESS}""",
    },
    passed_through={"heap_share": "heap_shares"},
)
