"""One table as one Parquet file, read and written a row group at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from perflow.store.paths import whole_file
from perflow.store.schema import FORMAT_KEY, FORMAT_VERSION, Columns, Row, arrow_schema

_ROWS_PER_GROUP = 1 << 17


def read_table(
    path: Path, columns: list[str] | None = None, groups: list[int] | None = None
) -> Iterator[pa.Table]:
    with open(path, "rb") as raw:
        file = pq.ParquetFile(raw)
        for group in range(file.num_row_groups) if groups is None else groups:
            yield file.read_row_group(group, columns, use_threads=False)


def run_ids_in(table: pa.Table) -> set[str]:
    return set(map(str, table["run_id"].unique().to_pylist()))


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
                rows = file.read_row_group(group, columns, use_threads=False)
                yield from rows.filter(is_wanted).to_pylist()


class TableWriter:
    """Gathers small tables into row groups. By default it leaves no file without rows."""

    def __init__(self, path: Path, columns: Columns, *, even_if_empty: bool = False) -> None:
        self._even_if_empty = even_if_empty
        self._path = path
        self._schema = arrow_schema(columns)
        self._stack = ExitStack()
        self._writer: pq.ParquetWriter | None = None
        self._held: list[pa.Table] = []
        self._held_rows = 0

    def __enter__(self) -> Self:
        return self

    def add(self, rows: pa.Table) -> None:
        self._held.append(rows)
        self._held_rows += rows.num_rows
        if self._held_rows >= _ROWS_PER_GROUP:
            self._flush()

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

    def _flush(self) -> None:
        if self._held_rows:
            self._open().write_table(pa.concat_tables(self._held))
        elif self._even_if_empty:
            self._open()
        self._held, self._held_rows = [], 0

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        with self._stack:
            if error is None:
                self._flush()
            else:
                self._stack.__exit__(kind, error, traceback)
