"""Makes Arrow tables of declared columns, and checks the version of a stored format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from perflow.errors import DamagedFileError, PerFlowError
from perflow.tables.columns import Columns

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 1
FORMAT_KEY = b"perflow.format"

Row = dict[str, Any]


@cache
def _arrow_type(name: str) -> pa.DataType:
    import pyarrow as pa

    if name.endswith("[]"):
        return pa.list_(pa.field("element", _arrow_type(name[:-2])))
    types: dict[str, pa.DataType] = {
        "VARCHAR": pa.string(),
        "INTEGER": pa.int32(),
        "BIGINT": pa.int64(),
        "DOUBLE": pa.float64(),
        "BOOLEAN": pa.bool_(),
        "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
    }
    return types[name]


def arrow_schema(columns: Columns) -> pa.Schema:
    import pyarrow as pa

    fields = [pa.field(name, _arrow_type(column.sql_type)) for name, column in columns.items()]
    return pa.schema(fields, metadata={FORMAT_KEY: str(FORMAT_VERSION).encode()})


def storable(value: Any) -> Any:
    """Paths and arguments are any bytes, and Parquet's text is UTF-8: escape what is not."""
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return [storable(item) for item in value] if isinstance(value, list | tuple) else value


def _check_names(columns: Columns, names: Iterable[str]) -> None:
    if unknown := set(names) - columns.keys():
        raise KeyError(f"no such column: {', '.join(sorted(unknown))}")


def from_rows(columns: Columns, rows: Iterable[Row]) -> pa.Table:
    """A column that a row leaves out is NULL."""
    import pyarrow as pa

    rows = list(rows)
    _check_names(columns, {name for row in rows for name in row})
    arrays = {name: [row.get(name) for row in rows] for name in columns}
    try:
        return pa.Table.from_pydict(arrays, arrow_schema(columns))
    except UnicodeError:  # which is rare, and looking for it takes longer than making the table
        escaped = {name: storable(values) for name, values in arrays.items()}
        return pa.Table.from_pydict(escaped, arrow_schema(columns))


_NULLS: dict[pa.DataType, pa.Array[Any]] = {}


def nulls(count: int, kind: Any) -> pa.Array[Any]:
    """They share their memory. Most of a sample's counts are NULL, and new pages are slow."""
    import pyarrow as pa

    if kind not in _NULLS or len(_NULLS[kind]) < count:
        _NULLS[kind] = pa.nulls(count, kind)
    return _NULLS[kind].slice(0, count)


def from_arrays(columns: Columns, count: int, arrays: Mapping[str, Any]) -> pa.Table:
    """Each value is an array of `count`, or one value for all rows. A column left out is NULL."""
    import pyarrow as pa

    _check_names(columns, arrays)
    schema = arrow_schema(columns)
    filled: list[pa.Array[Any] | pa.ChunkedArray[Any]] = []
    for field in schema:
        value = arrays.get(field.name)
        if value is None:
            filled.append(nulls(count, field.type))
        elif isinstance(value, pa.Array | pa.ChunkedArray):
            # A cast imports pyarrow.compute, which is slow for the collector.
            filled.append(value if value.type == field.type else value.cast(field.type))
        elif isinstance(value, str | int | float):
            scalar: Any = pa.scalar(value, field.type)
            filled.append(pa.repeat(scalar, count))
        else:
            filled.append(pa.array(value, field.type))
    return pa.Table.from_arrays(filled, schema=schema)


def padded(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """With the columns of `schema`. Those that came after the rows were written are NULL."""
    import pyarrow as pa

    present = set(rows.column_names)
    arrays = [
        rows[field.name] if field.name in present else nulls(len(rows), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def check_version(version: object, what: object) -> None:
    if version == FORMAT_VERSION:
        return
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise PerFlowError(
            f"{what} has format {version}, and this PerFlow reads up to {FORMAT_VERSION}. "
            "Upgrade PerFlow."
        )
    raise DamagedFileError(f"{what} carries no format version of PerFlow's.")
