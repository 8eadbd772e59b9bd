"""One table as one Parquet file, read and written a row group at a time."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from perflow.store.paths import whole_file
from perflow.store.schema import FORMAT_KEY, FORMAT_VERSION, Row, arrow_schema, padded
from perflow.tables.catalog import TABLES
from perflow.tables.columns import Columns

_ROWS_PER_GROUP = 1 << 17


def _declared(path: Path) -> pa.Schema:
    """The columns that this PerFlow has for a file's table, which the file's name starts with."""
    return _declared_for(path.name.partition(".")[0])


@cache
def _declared_for(table: str) -> pa.Schema:
    return arrow_schema(TABLES.get(table, {}))


def _with_columns_of(schema: pa.Schema, other: pa.Schema) -> pa.Schema:
    known = set(schema.names)
    return pa.schema([*schema, *(field for field in other if field.name not in known)])


def later_columns(table: str, paths: Iterable[Path]) -> "list[pa.Field[Any]]":
    """Those that a later PerFlow has added to these files. Rewriting their rows must keep them."""
    schema = declared = _declared_for(table)
    for path in paths:
        # A file that cannot be read gives no rows either, and its reader says so.
        with suppress(OSError, pa.ArrowException, UnicodeError), open(path, "rb") as raw:
            schema = _with_columns_of(schema, pq.read_schema(raw))
    return list(schema)[len(declared) :]


def _read_group(
    path: Path, file: pq.ParquetFile, group: int, columns: list[str] | None
) -> pa.Table:
    rows = file.read_row_group(group, columns, use_threads=False)
    if rows.num_columns == len(columns or ()):
        return rows
    schema = _with_columns_of(_declared(path), rows.schema)
    return padded(rows, pa.schema(map(schema.field, columns)) if columns else schema)


def read_table(
    path: Path, columns: list[str] | None = None, groups: list[int] | None = None
) -> Iterator[pa.Table]:
    """A column that its table has gained since the file was written is NULL."""
    with open(path, "rb") as raw:
        file = pq.ParquetFile(raw)
        for group in range(file.num_row_groups) if groups is None else groups:
            yield _read_group(path, file, group, columns)


def run_ids_in(table: pa.Table) -> set[str]:
    return set(map(str, table["run_id"].unique().to_pylist()))


def run_ids_in_file(path: Path) -> set[str]:
    return {run_id for rows in read_table(path, ["run_id"]) for run_id in run_ids_in(rows)}


def _is_of(table: pa.Table, run_ids: Iterable[str]) -> Any:
    return pc.is_in(table["run_id"], pa.array(list(run_ids), pa.string()))


def only_runs(table: pa.Table, run_ids: Iterable[str]) -> pa.Table:
    return table.filter(_is_of(table, run_ids))


def without_runs(table: pa.Table, run_ids: Iterable[str]) -> pa.Table:
    return table.filter(pc.invert(_is_of(table, run_ids)))


def amended(runs: pa.Table, amendments: Mapping[str, Row]) -> pa.Table:
    """With some columns set, by run id."""
    for name in {name for row in amendments.values() for name in row}:
        field = runs.schema.field(name)
        values = {run_id: row[name] for run_id, row in amendments.items() if name in row}
        places = pc.index_in(runs["run_id"], pa.array(list(values), pa.string()))
        new = pa.array(list(values.values()), field.type).take(places)
        column = pc.if_else(places.is_valid(), new, runs[name])
        runs = runs.set_column(runs.schema.get_field_index(name), field, column)
    return runs


def read_rows_of(path: Path, run_ids: list[str], columns: list[str]) -> Iterator[Row]:
    """Of a row group that has none of these runs, only the ids are read."""
    wanted = pa.array(run_ids, pa.string())
    with open(path, "rb") as raw:
        file = pq.ParquetFile(raw)
        for group in range(file.num_row_groups):
            ids = file.read_row_group(group, ["run_id"], use_threads=False)["run_id"]
            if pc.any(is_wanted := pc.is_in(ids, wanted)).as_py():
                yield from _read_group(path, file, group, columns).filter(is_wanted).to_pylist()


class TableWriter:
    """Gathers small tables into row groups. By default it leaves no file without rows."""

    def __init__(
        self,
        path: Path,
        columns: Columns,
        *,
        later: "Iterable[pa.Field[Any]]" = (),
        even_if_empty: bool = False,
    ) -> None:
        self._even_if_empty = even_if_empty
        self._path = path
        self._schema = pa.schema(
            [*arrow_schema(columns), *later], {FORMAT_KEY: str(FORMAT_VERSION)}
        )
        self._stack = ExitStack()
        self._writer: pq.ParquetWriter | None = None
        self._held: list[pa.Table] = []
        self._held_rows = 0
        self._encoding: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def add(self, rows: pa.Table) -> None:
        if rows.column_names != self._schema.names:
            if unknown := set(rows.column_names) - set(self._schema.names):
                raise KeyError(f"no such column: {', '.join(sorted(unknown))}")
            rows = padded(rows, self._schema)
        self._held.append(rows)
        self._held_rows += rows.num_rows
        if self._held_rows >= _ROWS_PER_GROUP:
            self._await_encoding()
            writer, group = self._open(), pa.concat_tables(self._held)
            self._encoding = self._encoder.submit(writer.write_table, group)
            self._held, self._held_rows = [], 0

    @cached_property
    def _encoder(self) -> ThreadPoolExecutor:
        """It encodes a full row group while the next is made, and ends before the file closes."""
        return self._stack.enter_context(ThreadPoolExecutor(1))

    def _await_encoding(self) -> None:
        if self._encoding:
            self._encoding.result()

    def _open(self) -> pq.ParquetWriter:
        if not self._writer:
            file = self._stack.enter_context(whole_file(self._path))
            # Arrow's own copy of the schema would be half of a small file's footer.
            self._writer = pq.ParquetWriter(
                file, self._schema, compression="zstd", store_schema=False, write_page_checksum=True
            )
            self._writer.add_key_value_metadata({FORMAT_KEY.decode(): str(FORMAT_VERSION)})
            self._stack.callback(self._writer.close)
        return self._writer

    def _finish(self) -> None:
        self._await_encoding()
        if self._held_rows:
            self._open().write_table(pa.concat_tables(self._held))
        elif self._even_if_empty:
            self._open()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        with self._stack:
            if error is None:
                self._finish()
            else:
                self._stack.__exit__(kind, error, traceback)
