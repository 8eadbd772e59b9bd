"""Views for the site's own queries: over users' extracts, and the tables of those who have none."""

from collections.abc import Collection
from functools import cached_property

import duckdb

from perflow.store import extract, log
from perflow.store.catalog import Catalog, select_rows
from perflow.store.paths import Store, UserFolder, user_name
from perflow.store.views import create_views, macros, new_connection


class SiteViews:
    """They have the columns of `extract.COLUMNS`, and at least the runs of the last `days` days."""

    def __init__(self, store: Store, days: float, user: str | None = None) -> None:
        self._store, self._days = store, days
        owners = {folder: user_name(folder.owner() or 0) for folder in store.readable_folders()}
        self._owners = {folder: name for folder, name in owners.items() if user in (None, name)}
        self._extracts = {each: found for each in self._owners if (found := extract.current(each))}

    def tables_bytes(self, folder: UserFolder) -> int:
        found = self._extracts.get(folder)
        return found.tables_bytes if found else sum(file.bytes for file in log.read(folder).files)

    @cached_property
    def _everyone(self) -> Catalog:
        return Catalog(self._store, folders=self._owners)

    def _selects(self, tables: set[str]) -> dict[str, str]:
        too_long = tables & extract.RECENT_TABLES if self._days > extract.DAYS else set()
        selects = {
            table: self._everyone.select(table, extract.COLUMNS[table]) for table in too_long
        }
        tables = tables - too_long
        whole = {
            folder: found
            for folder, found in self._extracts.items()
            if all(map(found.has_whole, tables))
        }
        others = Catalog(self._store, folders=[each for each in self._owners if each not in whole])
        for table in tables:
            columns = extract.COLUMNS[table]
            files = [
                (found.path(table), self._owners[folder])
                for folder, found in whole.items()
                if table in (found.crc32 or ())
            ]
            parts = [select_rows(columns, files)] if files else []
            selects[table] = " UNION ALL ".join([*parts, others.select(table, columns)])
        return selects

    def connect(self, views: Collection[str]) -> duckdb.DuckDBPyConnection:
        connection = new_connection()
        # It would hold every byte that a query has read once.
        connection.execute("SET enable_external_file_cache = false")
        selects = self._selects(extract.COLUMNS.keys() & set(views))
        connection.execute(macros() + create_views(selects, views))
        return connection
