"""The table files that the logs list, as DuckDB views.

A site has tens of thousands of table files. Each one that a view names is checked and opened, so a
command defines only the views that it reads, over only the files that can hold its runs.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import duckdb

from perflow.errors import PerFlowError
from perflow.store import integrity, log
from perflow.store.integrity import Condition
from perflow.store.log import TableFile
from perflow.store.paths import Store, UserFolder, user_name
from perflow.store.redaction import redacted
from perflow.store.secrets import masked_columns, sql_masked
from perflow.store.views import create_views, literal, macros, new_connection, no_rows, scan
from perflow.tables.catalog import TABLES
from perflow.tables.columns import Columns

logger = logging.getLogger(__name__)

_THREADS, _FILES_FOR_THREADS = 4, 200
_KEEP_FOOTERS = "SET parquet_metadata_cache = true"  # the files never change


@dataclass(eq=False, slots=True)
class _Listed:
    folder: UserFolder
    owner: str
    file: TableFile
    condition: Condition | None = None

    @property
    def path(self) -> str:
        return f"{self.folder.tables}/{self.file.name}"


def _was_purged(each: _Listed) -> bool:
    """`perflow delete` takes a run's rows out of the files that it has replaced since we looked."""
    is_listed = any(file.name == each.file.name for file in log.read(each.folder).files)
    return not is_listed and os.path.isfile(each.path)


def _check(files: list[_Listed]) -> None:
    for each in files:
        each.condition = condition = integrity.examine(each.folder, each.file)
        if condition.is_whole:
            continue
        if _was_purged(each):
            each.condition = Condition(True)
            continue
        logger.warning(
            "%s is %s are left out. `perflow process`, run by %s, restores them.",
            each.path,
            "damaged, so some of its rows"
            if condition.sound_groups
            else "missing or damaged, so its rows",
            each.owner,
        )


def select_rows(columns: Columns, files: list[tuple[str, str]], *, masks: bool = False) -> str:
    """Given each file's path and its owner. With `masks`, they may hold credentials."""
    replaced = {}
    if "user_name" in columns:
        # Whose a run is comes from its file's owner, and not from what that owner wrote in it.
        owners = ", ".join(literal(owner) for _, owner in files)
        replaced["user_name"] = f"[{owners}][file_index::BIGINT + 1]"
    if masks:
        replaced |= {name: sql_masked(name) for name in masked_columns(columns)}
    replacements = ", ".join(f"{value} AS {name}" for name, value in replaced.items())
    rows = scan(columns, (path for path, _ in files))
    return f"SELECT * REPLACE ({replacements}) FROM {rows}" if replaced else f"FROM {rows}"


def _select_files(columns: Columns, files: list[_Listed]) -> str:
    masks = any(each.file.crc32 is None for each in files)
    return select_rows(columns, [(each.path, each.owner) for each in files], masks=masks)


def _select(columns: Columns, files: list[_Listed]) -> str:
    whole = [each for each in files if each.condition and each.condition.is_whole]
    parts = [_select_files(columns, whole)] if whole else []
    for each in files:
        if each.condition and (groups := each.condition.sound_groups.values()):
            # DuckDB does not read a row group that the filter rules out.
            sound = " OR ".join(
                f"file_row_number BETWEEN {r.start} AND {r.stop - 1}" for r in groups
            )
            parts.append(f"{_select_files(columns, [each])} WHERE {sound}")
    return " UNION ALL ".join(parts) or no_rows(columns)


class Catalog:
    """One version of each readable folder, of those of one user, or of `folders`."""

    def __init__(
        self,
        store: Store,
        user: str | None = None,
        *,
        redact: bool = False,
        folders: Iterable[UserFolder] | None = None,
    ) -> None:
        self._redact = redact
        self._own = store.own
        self._files: dict[str, list[_Listed]] = defaultdict(list)
        for folder in store.readable_folders() if folders is None else folders:
            owner = user_name(folder.owner() or 0)
            if user not in (None, owner):
                continue
            try:
                for file in log.read(folder).files:
                    self._files[file.table].append(_Listed(folder, owner, file))
            except (OSError, PerFlowError) as error:
                if folder == store.own:
                    raise
                logger.warning("the runs in %s are left out: %s", folder.path, error)

    def _usable(self, table: str) -> list[_Listed]:
        """Its files that are whole, or of which a part is."""
        unchecked = [each for each in self._files[table] if each.condition is None]
        if len(unchecked) < _FILES_FOR_THREADS:
            _check(unchecked)
        else:  # a shared file system's answers are waited for together
            with ThreadPoolExecutor(_THREADS) as pool:
                list(pool.map(_check, (unchecked[i::_THREADS] for i in range(_THREADS))))
        with suppress(OSError):  # a store that is read-only still opens
            own = (
                (e.file, e.condition) for e in unchecked if e.condition and e.folder == self._own
            )
            integrity.record(self._own, own)
        return [
            each
            for each in self._files[table]
            if each.condition and (each.condition.is_whole or each.condition.sound_groups)
        ]

    def select(self, table: str, columns: Columns) -> str:
        """The query for some of a table's columns."""
        return _select(columns, self._usable(table))

    def definitions(self, views: Collection[str] | None = None, *, lazily: bool = False) -> str:
        """SQL that any DuckDB can run, unless `lazily`. Its files stay for a day once replaced."""
        selects = {
            table: self.select(table, columns)
            for table, columns in TABLES.items()
            if views is None or table in views
        }
        if self._redact:
            selects = {table: redacted(TABLES[table], sql) for table, sql in selects.items()}
        return macros() + create_views(selects, views, lazily=lazily)

    def connect(self, views: Collection[str] | None = None) -> duckdb.DuckDBPyConnection:
        connection = new_connection()
        # Everyone's `runs` are read once, to find a few.
        if views is None or TABLES.keys() & set(views) != {"runs"}:
            connection.execute(_KEEP_FOOTERS)
        connection.execute(self.definitions(views))
        return connection

    def narrow(
        self,
        connection: duckdb.DuckDBPyConnection,
        users: set[str],
        run_ids: Iterable[str],
        views: Collection[str] | None = None,
    ) -> None:
        """Define `views`. `runs` has all of those users', and the rest at least these runs."""
        connection.execute(_KEEP_FOOTERS)
        self._files["runs"] = theirs = [e for e in self._usable("runs") if e.owner in users]
        whole = [each for each in theirs if each.condition and each.condition.is_whole]
        ids = scan({"run_id": TABLES["runs"]["run_id"]}, (each.path for each in whole))
        wanted = "SELECT unnest(?::VARCHAR[])"
        query = f"SELECT DISTINCT file_index FROM {ids} WHERE run_id IN ({wanted})"
        found = connection.execute(query, [list(run_ids)]).fetchall() if whole else []
        holders = [*(whole[i] for (i,) in found), *(set(theirs) - set(whole))]
        segments = {(each.folder, each.file.segment) for each in holders}
        names = {segment for _, segment in segments}
        for table in self._files.keys() - {"runs"}:
            self._files[table] = [
                each
                for each in self._files[table]
                if each.file.segment in names and (each.folder, each.file.segment) in segments
            ]
        connection.execute(self.definitions(views, lazily=True))
