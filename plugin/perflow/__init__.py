"""PerFlow, a profiler for Slurm clusters. The names in `__all__` are its whole public API."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perflow.errors import PerFlowError
from perflow.markers import region, snapshot

if TYPE_CHECKING:
    import os

    import duckdb
    import pyarrow

__all__ = ["PerFlowError", "connect", "read_trace", "region", "snapshot"]


def connect(store: str | os.PathLike[str] | None = None) -> duckdb.DuckDBPyConnection:
    """Return a DuckDB connection with PerFlow's views over every run that the caller may read.

    `store` defaults to the one that the commands use. The caller's new runs are processed first.
    The views show the store as it is now: connect again to see later runs.
    """
    from perflow.imports import check_duckdb

    check_duckdb()
    from perflow.on_demand import fresh_catalog
    from perflow.store.paths import Store

    return fresh_catalog(Store.locate(store)).connect()


def read_trace(path: str | os.PathLike[str], cores: int | None = None) -> pyarrow.RecordBatchReader:
    """Return a memory trace's instructions and accesses, as Arrow batches to read once.

    `path` is as for `perflow trace analyze`. Each batch has one thread's next records, and the
    threads come one after the other. With `cores`, it has the next of one simulated core instead.
    The columns are core, pid, tid, kind, pc, address and size.
    """
    from pathlib import Path

    from perflow.trace import reader

    return reader.read_trace(Path(path), cores)
