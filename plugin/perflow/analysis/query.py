"""Runs SQL, and gives its rows a type."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from perflow.errors import PerFlowError, UsageError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Connection = duckdb.DuckDBPyConnection
T = TypeVar("T", bound="DataclassInstance")


@dataclass(frozen=True)
class Rows:
    """A result of any shape. `rows` can be read once."""

    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


@cache
def _named_queries() -> dict[str, str]:
    text = Path(__file__).with_name("queries.sql").read_text()
    _, *parts = re.split(r"^-- name: (\w+)$", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def fetch(connection: Connection, kind: type[T], name: str, **parameters: object) -> list[T]:
    """Run a query of queries.sql. Its columns are the fields of `kind`, in order."""
    query = _named_queries()[name]
    used = {key: value for key, value in parameters.items() if re.search(rf"\${key}\b", query)}
    return [kind(*row) for row in connection.execute(query, used).fetchall()]


def select(connection: Connection, kind: type[T], rest: str, *parameters: object) -> list[T]:
    """Select the columns that `kind` has fields for. `rest` starts at FROM."""
    columns = ", ".join(f'"{field.name}"' for field in fields(kind))
    return [
        kind(*row) for row in connection.execute(f"SELECT {columns} {rest}", parameters).fetchall()
    ]


def _failure(error: duckdb.Error) -> PerFlowError:
    message = str(error).strip()
    if isinstance(error, duckdb.CatalogException | duckdb.BinderException):
        message += (
            '\n`perflow sql "SHOW TABLES"` lists the views, and "DESCRIBE runs" the columns of one.'
        )
    return PerFlowError(message)


def run_sql(connection: Connection, query: str) -> Rows:
    """A user's own query."""

    def stream() -> Iterator[tuple[Any, ...]]:
        try:
            while batch := connection.fetchmany(4096):
                yield from batch
        except duckdb.Error as error:
            raise _failure(error) from None

    try:
        if not connection.extract_statements(query):
            raise UsageError('the query is empty. Try: perflow sql "SELECT * FROM runs"')
        connection.execute(query)
    except duckdb.Error as error:
        raise _failure(error) from None
    return Rows([column[0] for column in connection.description or []], stream())


def decode_query(raw: bytes) -> str:
    """As editors save it: UTF-8, or UTF-16 with its mark."""
    try:
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"the query is not UTF-8 at byte {error.start}. Save it as UTF-8."
        ) from None
