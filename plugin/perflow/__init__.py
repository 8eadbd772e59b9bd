"""PerFlow, a profiler for Slurm clusters. The names in `__all__` are its whole public API."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perflow.errors import PerFlowError
from perflow.markers import region, snapshot

if TYPE_CHECKING:
    import os

    import duckdb

__all__ = ["PerFlowError", "connect", "region", "snapshot"]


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
