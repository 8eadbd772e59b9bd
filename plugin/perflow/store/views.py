"""A DuckDB connection over the files that the logs list."""

import logging
import re
from collections import defaultdict
from pathlib import Path

import duckdb

from perflow.errors import PerFlowError
from perflow.store import log
from perflow.store.paths import Store
from perflow.store.schema import TABLES, Columns

logger = logging.getLogger(__name__)


def _literal(path: Path) -> str:
    # DuckDB expands wildcards even in a list of files.
    return "'" + re.sub(r"[*?[]", r"[\g<0>]", str(path)).replace("'", "''") + "'"


def _select(columns: Columns, paths: list[Path]) -> str:
    if not paths:
        nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in columns.items())
        return f"SELECT {nulls} WHERE false"
    return f"FROM read_parquet([{', '.join(map(_literal, paths))}], hive_partitioning = false)"


def _live_files(store: Store) -> dict[str, list[Path]]:
    paths = defaultdict(list)
    for folder in store.readable_folders():
        try:
            files = log.read(folder).files
        except (OSError, PerFlowError) as error:
            if folder == store.own:
                raise
            logger.warning("the runs in %s are left out: %s", folder.path, error)
            continue
        for file in files:
            if log.is_intact(folder, file):
                paths[file.table].append(folder.tables / file.name)
            else:
                logger.warning(
                    "%s is missing or damaged, so its rows are left out. "
                    "`perflow process --again all` restores them.",
                    folder.tables / file.name,
                )
    return paths


def connect(store: Store) -> duckdb.DuckDBPyConnection:
    paths = _live_files(store)
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for table, columns in TABLES.items():
        connection.execute(f"CREATE VIEW {table} AS {_select(columns, paths[table])}")
    connection.execute(Path(__file__).with_name("views.sql").read_text())
    return connection
