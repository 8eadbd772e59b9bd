"""Views for the site's own queries: over users' extracts, and the tables of those who have none."""

from collections.abc import Collection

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
        self.owners = {folder: name for folder, name in owners.items() if user in (None, name)}
        self._extracts = {each: found for each in self.owners if (found := extract.current(each))}

    def tables_bytes(self, folder: UserFolder) -> int:
        found = self._extracts.get(folder)
        return found.tables_bytes if found else sum(file.bytes for file in log.read(folder).files)

    def _from_tables(self, tables: set[str]) -> dict[str, str]:
        catalog = Catalog(self._store, folders=self.owners)
        return {table: catalog.select(table, extract.COLUMNS[table]) for table in tables}

    def _from_extracts(self, tables: set[str]) -> dict[str, str]:
        """A user whose extract is missing, old or damaged is read from their tables."""
        selects = {}
        whole = {
            folder: found
            for folder, found in self._extracts.items()
            if all(map(found.has_whole, tables))
        }
        others = Catalog(self._store, folders=[each for each in self.owners if each not in whole])
        for table in tables:
            columns = extract.COLUMNS[table]
            files = [
                (found.path(table), self.owners[folder])
                for folder, found in whole.items()
                if table in (found.crc32 or ())
            ]
            parts = [select_rows(columns, files)] if files else []
            selects[table] = " UNION ALL ".join([*parts, others.select(table, columns)])
        return selects

    def connect(self, views: Collection[str]) -> duckdb.DuckDBPyConnection:
        connection = new_connection()
        # The cache would keep every file in memory, although a query reads few of them twice.
        connection.execute("SET enable_external_file_cache = false")
        tables = extract.COLUMNS.keys() & set(views)
        too_old = tables & extract.RECENT_TABLES if self._days > extract.DAYS else set()
        selects = self._from_extracts(tables - too_old)
        if too_old:
            selects |= self._from_tables(too_old)
        connection.execute(macros() + create_views(selects, views))
        return connection
