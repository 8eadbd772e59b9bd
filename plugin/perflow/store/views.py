"""A DuckDB connection over the files that the logs list."""

import logging
import re
from collections import defaultdict
from pathlib import Path

import duckdb

from perflow.errors import PerFlowError
from perflow.store import log
from perflow.store.paths import Store, user_name
from perflow.store.schema import TABLES, Columns

logger = logging.getLogger(__name__)


def _text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _literal(path: Path) -> str:
    # DuckDB expands wildcards even in a list of files.
    return _text(re.sub(r"[*?[]", r"[\g<0>]", str(path)))


def _select(columns: Columns, owners: dict[Path, str]) -> str:
    if not owners:
        nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in columns.items())
        return f"SELECT {nulls} WHERE false"
    files = f"[{', '.join(map(_literal, owners))}], hive_partitioning = false"
    if "user_name" not in columns:
        return f"FROM read_parquet({files})"
    # Whose a run is comes from its file's owner, and not from what that owner wrote in it.
    pairs = ", ".join(f"({_text(path)}, {_text(name)})" for path, name in owners.items())
    return f"""SELECT * EXCLUDE (filename, owner) REPLACE (owner AS user_name)
        FROM read_parquet({files}, filename = true)
        JOIN (VALUES {pairs}) owners (filename, owner) USING (filename)"""


def _live_files(store: Store) -> dict[str, dict[Path, str]]:
    """For each table, its files with their owners."""
    paths: dict[str, dict[Path, str]] = defaultdict(dict)
    for folder in store.readable_folders():
        try:
            files = log.read(folder).files
        except (OSError, PerFlowError) as error:
            if folder == store.own:
                raise
            logger.warning("the runs in %s are left out: %s", folder.path, error)
            continue
        owner = user_name(folder.owner() or 0)
        for file in files:
            if log.is_intact(folder, file):
                paths[file.table][folder.tables / file.name] = owner
            else:
                logger.warning(
                    "%s is missing or damaged, so its rows are left out. "
                    "`perflow process --again all` restores them.",
                    folder.tables / file.name,
                )
    return paths


def definitions(store: Store) -> str:
    """SQL that any DuckDB can run. The files that it names stay for a day once replaced."""
    paths = _live_files(store)
    tables = (
        f"CREATE VIEW {t} AS {_select(columns, paths[t])};\n" for t, columns in TABLES.items()
    )
    return "".join(tables) + Path(__file__).with_name("views.sql").read_text()


def connect(store: Store) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute(definitions(store))
    return connection
