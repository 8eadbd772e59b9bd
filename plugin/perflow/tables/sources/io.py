"""The table of file calls, which `io` records."""

from perflow.tables.columns import passed_through

TABLES = passed_through(
    "file",
    "files",
    """path DATA_FILE, interface PUBLIC, reads BIGINT, writes BIGINT, bytes_read BIGINT,
    bytes_written BIGINT, opens BIGINT, closes BIGINT, seeks BIGINT, stats BIGINT, syncs BIGINT,
    changes BIGINT, read_s DOUBLE, write_s DOUBLE, sync_s DOUBLE, metadata_s DOUBLE,
    read_sizes BIGINT[], write_sizes BIGINT[]""",
)
