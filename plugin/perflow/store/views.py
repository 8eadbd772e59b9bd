"""The SQL that defines DuckDB's views: one for each stored table, and those derived from them."""

import atexit
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import duckdb

from perflow import tables
from perflow.tables.catalog import TABLES
from perflow.tables.columns import Columns

# With one of these, a query can reach a view without naming it.
_REFLECTION = re.compile(
    r"\b(show|describe|export|copy|pragma\w*|query|query_table|information_schema|pg_\w+"
    r"|duckdb_\w+|sqlite_\w+)\b"
)
_CAN_DEFER_BINDING = int(duckdb.__version__.partition(".")[0]) >= 2


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _file_list(paths: Iterable[str]) -> str:
    """DuckDB expands wildcards even in a list of files."""
    return "[" + ", ".join(literal(re.sub(r"[*?[]", r"[\g<0>]", path)) for path in paths) + "]"


def scan(columns: Columns, paths: Iterable[str]) -> str:
    """Reads files by the declared columns, whichever older or later PerFlow wrote each."""
    schema = ", ".join(
        f"'{name}': {{name: '{name}', type: '{column.sql_type}', default_value: NULL}}"
        for name, column in columns.items()
    )
    files = _file_list(paths)
    return f"read_parquet({files}, hive_partitioning = false, schema = MAP {{{schema}}})"


def no_rows(columns: Columns) -> str:
    nulls = ", ".join(f'NULL::{column.sql_type} AS "{name}"' for name, column in columns.items())
    return f"SELECT {nulls} WHERE false"


@cache
def _sql_files() -> str:
    paths = sorted(Path(tables.__file__).parent.glob("**/*.sql"))
    return "".join(path.read_text() for path in paths)


def macros() -> str:
    found = re.findall(r"^CREATE (MACRO .*?;)$", _sql_files(), re.MULTILINE | re.DOTALL)
    return "".join(f"CREATE OR REPLACE {macro}\n" for macro in found)


@cache
def _derived() -> dict[str, str]:
    """Each reads stored tables only."""
    pattern = r"^CREATE VIEW (\w+) AS\n(.*?);$"
    return dict(re.findall(pattern, _sql_files(), re.MULTILINE | re.DOTALL))


def views_in(query: str) -> set[str]:
    """At least those that the query reads."""
    names = TABLES.keys() | _derived().keys()
    if _REFLECTION.search(query.lower()):
        return names
    found = names & set(re.findall(r"\w+", query.lower()))
    for name in found & _derived().keys():
        found |= TABLES.keys() & set(re.findall(r"\w+", _derived()[name]))
    return found


def create_views(
    selects: Mapping[str, str], views: Collection[str] | None, *, lazily: bool = False
) -> str:
    """Given the query of each stored table among `views`, which are all by default.

    With `lazily`, the SQL is for this process's DuckDB, and a view costs little until it is read.
    """
    derived = {name: sql for name, sql in _derived().items() if views is None or name in views}
    options = " WITH (defer_binding)" if lazily and _CAN_DEFER_BINDING else ""
    return "".join(
        f"CREATE OR REPLACE VIEW {name}{options} AS {sql};\n"
        for name, sql in {**selects, **derived}.items()
    )


@cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="perflow-sql-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def new_connection() -> duckdb.DuckDBPyConnection:
    # A query that outgrows memory would spill its rows into ./.tmp, for anyone to read.
    spill = ""
    with suppress(OSError):
        spill = f"{_private_folder().name}/{os.urandom(8).hex()}"
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": spill}
    )
    # Since DuckDB 2. Handing each small file to another thread takes longer than reading it.
    with suppress(duckdb.CatalogException):
        connection.execute("SET async_threads = 0")
    return connection


def folder_definitions(folder: Path, views: Collection[str]) -> str:
    """Defines some views over a folder in which this PerFlow has just written some TABLE.parquet.

    Those have the declared columns, so they need no `scan`, which is slow to plan. The caller has
    defined the macros.
    """
    selects = {}
    for table in TABLES.keys() & set(views):
        path = folder / f"{table}.parquet"
        rows = f"FROM read_parquet({_file_list([str(path)])}, hive_partitioning = false)"
        selects[table] = rows if path.exists() else no_rows(TABLES[table])
    return create_views(selects, views, lazily=True)
