"""Runs SQL, and gives its rows a type."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from perflow.errors import PerFlowError, UsageError
from perflow.output import written

if TYPE_CHECKING:
    import pyarrow as pa
    from _typeshed import DataclassInstance

Connection = duckdb.DuckDBPyConnection
T = TypeVar("T", bound="DataclassInstance")


@dataclass(frozen=True)
class Rows:
    """A result of any shape. `rows` can be read once."""

    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


def queries_in(path: Path) -> dict[str, str]:
    """Of a file in which each follows a line `-- name: NAME`."""
    _, *parts = re.split(r"^-- name: (\w+)$", path.read_text(), flags=re.MULTILINE)
    queries = dict(zip(parts[::2], parts[1::2], strict=True))
    if 2 * len(queries) < len(parts):
        raise ValueError(f"two queries in {path} have one name")
    return queries


@cache
def _named_queries() -> dict[str, str]:
    queries: dict[str, str] = {}
    for path in Path(__file__).parent.glob("**/*.sql"):
        if path.name == "named.sql":  # the users' own, which named_queries.py reads
            continue
        for name, query in queries_in(path).items():
            if queries.setdefault(name, query) is not query:
                raise ValueError(f"two queries in perflow/analysis are named {name}")
    return queries


def bound(query: str, parameters: Mapping[str, object]) -> dict[str, object]:
    """Those of the parameters that the query has. DuckDB refuses any other."""
    return {key: value for key, value in parameters.items() if re.search(rf"\${key}\b", query)}


def execute(connection: Connection, name: str, **parameters: object) -> Connection:
    """Run a query of the .sql files."""
    query = _named_queries()[name]
    return connection.execute(query, bound(query, parameters))


def typed_rows(result: Connection, kind: type[T]) -> Iterator[T]:
    """Each column of the last query goes to the field of `kind` that has its name."""
    names = [column[0] for column in result.description or []]
    kind_fields = [field.name for field in fields(kind)]
    if len(set(names)) < len(names) or set(names) - set(kind_fields):
        raise TypeError(f"the columns {names} do not fit {kind.__name__}'s fields {kind_fields}")
    is_in_order = names == kind_fields[: len(names)]  # which spares a dictionary for each row
    while rows := result.fetchmany(4096):
        for row in rows:
            yield kind(*row) if is_in_order else kind(**dict(zip(names, row, strict=True)))


def named_rows(result: Connection) -> list[dict[str, Any]]:
    """For a query whose columns follow a table, such as that of the parts of the time."""
    names = [column[0] for column in result.description or []]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def named_row(result: Connection) -> dict[str, Any] | None:
    return next(iter(named_rows(result)), None)


def stream(connection: Connection, kind: type[T], name: str, **parameters: object) -> Iterator[T]:
    yield from typed_rows(execute(connection, name, **parameters), kind)


def fetch(connection: Connection, kind: type[T], name: str, **parameters: object) -> list[T]:
    return list(stream(connection, kind, name, **parameters))


def select(connection: Connection, kind: type[T], rest: str, *parameters: object) -> list[T]:
    """Select the columns that `kind` has fields for. `rest` starts at FROM."""
    columns = ", ".join(f'"{field.name}"' for field in fields(kind))
    return list(typed_rows(connection.execute(f"SELECT {columns} {rest}", parameters), kind))


def _failure(error: duckdb.Error) -> PerFlowError:
    message = str(error).strip()
    if isinstance(error, duckdb.CatalogException | duckdb.BinderException):
        message += (
            '\n`perflow sql "SHOW TABLES"` lists the views, and "DESCRIBE runs" the columns of one.'
        )
    return PerFlowError(message)


def _execute(connection: Connection, query: str, parameters: dict[str, str]) -> None:
    """Values are bound, and never pasted in."""
    try:
        statements = connection.extract_statements(query)
        if not statements:
            raise UsageError('the query is empty. Try: perflow sql "SELECT * FROM runs"')
        wanted = {name.lower() for each in statements for name in each.named_parameters}
        if missing := sorted(wanted - parameters.keys()):
            raise UsageError(f"the query needs ${missing[0]}. Add --param {missing[0]}=VALUE.")
        if unused := sorted(parameters.keys() - wanted):
            raise UsageError(f"the query has no ${unused[0]}. Check the name after --param.")
        for each in statements:
            connection.execute(each, {n: parameters[n.lower()] for n in each.named_parameters})
    except duckdb.Error as error:
        raise _failure(error) from None


def arrow_batches(connection: Connection) -> pa.RecordBatchReader | None:
    """Of the last statement, if it gives rows."""
    with warnings.catch_warnings():
        # DuckDB 2 warns of a copy that a relation avoids, but not every statement can be one.
        warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
        return connection.to_arrow_reader(1 << 16)


def write_parquet(
    connection: Connection, query: str, parameters: dict[str, str], path: Path
) -> int:
    """Returns the number of rows. A failure leaves any earlier file as it was."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    _execute(connection, query, parameters)
    rows = 0
    try:
        batches = arrow_batches(connection)
        if batches is None:
            raise UsageError(f"the last statement gives no rows for {path}. End with a SELECT.")
        with (
            written(path) as file,
            pq.ParquetWriter(file, batches.schema, compression="zstd") as writer,
        ):
            for batch in batches:
                writer.write_batch(batch)
                rows += len(batch)
    except (duckdb.Error, pa.ArrowException) as error:
        raise PerFlowError(f"{path} is not written: {error}") from None
    return rows


def run_sql(connection: Connection, query: str, parameters: dict[str, str]) -> Rows:
    """A user's own query."""

    def rows() -> Iterator[tuple[Any, ...]]:
        try:
            while batch := connection.fetchmany(4096):
                yield from batch
        except duckdb.Error as error:
            raise _failure(error) from None

    _execute(connection, query, parameters)
    return Rows([column[0] for column in connection.description or []], rows())


def decode_query(raw: bytes) -> str:
    """As editors save it: UTF-8, or UTF-16 with its mark."""
    try:
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"the query is not UTF-8 at byte {error.start}. Save it as UTF-8."
        ) from None
