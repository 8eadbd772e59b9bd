"""A node file: several tables in one Parquet file, each as a column of lists of structs.

A row group is one row, which holds the next so many rows of every table.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from perflow.errors import DamagedFileError
from perflow.store import notes, pending
from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import (
    FORMAT_KEY,
    FORMAT_VERSION,
    Row,
    arrow_schema,
    check_version,
    from_rows,
    nulls,
)
from perflow.store.secrets import mask_row, masked_columns
from perflow.tables.catalog import NODE_TABLES
from perflow.tables.columns import Columns
from perflow.tables.samples import MAX_EVENTS
from perflow.version import VERSION

# Each group costs some 40 KB in the file, and each row that is held some 400 bytes of memory.
ROWS_PER_GROUP = 1 << 17
# Most tables of most files have no rows, and opening a file to find that out takes 3 ms.
_EMPTY_KEY = "perflow.empty"
_BUFFER_BYTES = 1 << 20

_SCHEMA = pa.schema(
    [
        (name, pa.list_(pa.struct(list(arrow_schema(columns)))))
        for name, columns in NODE_TABLES.items()
    ]
)
_ENCODINGS = {
    "sample.list.element.time_us": "DELTA_BINARY_PACKED",
    "sample.list.element.frame": "BYTE_STREAM_SPLIT",
    "sample.list.element.samples": "BYTE_STREAM_SPLIT",
    "sample.list.element.weight_us": "BYTE_STREAM_SPLIT",
    "mpi_event.list.element.posted_ns": "DELTA_BINARY_PACKED",
    "mpi_event.list.element.sequence": "DELTA_BINARY_PACKED",
    "mpi_event.list.element.pending_ns": "BYTE_STREAM_SPLIT",
    "mpi_event.list.element.waited_ns": "BYTE_STREAM_SPLIT",
    "frame.list.element.frame": "DELTA_BINARY_PACKED",
    "frame.list.element.parent": "DELTA_BINARY_PACKED",
} | {f"sample.list.element.count_{i}": "BYTE_STREAM_SPLIT" for i in range(MAX_EVENTS)}


def _in_one_piece(column: "pa.ChunkedArray[Any]") -> "pa.Array[Any]":
    if column.null_count == len(column):
        return nulls(len(column), column.type)
    return column.chunks[0] if column.num_chunks == 1 else column.combine_chunks()


@cache
def _empty_cell(name: str) -> "pa.Array[Any]":
    cell: pa.Array[Any] = pa.array([[]], _SCHEMA.field(name).type)
    return cell


def _cell(table: pa.Table) -> "pa.Array[Any]":
    fields = [_in_one_piece(column) for column in table.columns]
    rows = pa.StructArray.from_arrays(fields, fields=list(table.schema))
    return pa.ListArray.from_arrays([0, len(rows)], rows)


class NodeWriter:
    """Holds the row group that it fills, and the one that another thread is encoding."""

    def __init__(self, file: BinaryIO) -> None:
        # Without Arrow's buffer, the encoder would wait for Python's lock at each of many columns.
        # Closing the buffer closes its file. The caller's must stay open, so it gets a second one.
        own = pa.PythonFile(os.fdopen(file.fileno(), "wb", closefd=False), "w")
        self._sink = pa.BufferedOutputStream(own, _BUFFER_BYTES)
        self._writer = pq.ParquetWriter(
            self._sink,
            _SCHEMA,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
            store_schema=False,
            column_encoding=_ENCODINGS,
        )
        self._tables: dict[str, list[pa.Table]] = defaultdict(list)
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._held = 0
        self._empty = set(NODE_TABLES)
        self._encoder = ThreadPoolExecutor(1)
        self._encoding: Future[None] | None = None

    def add(self, name: str, table: pa.Table) -> None:
        self._tables[name].append(table)
        self._hold(table.num_rows + 100)

    def add_rows(self, name: str, rows: list[Row]) -> None:
        """Credentials are masked here, so that none leaves the node by any way of making a run."""
        if name == "step":
            rows = [{"perflow_version": VERSION} | row for row in rows]
        self._rows[name] += map(mask_row, rows) if masked_columns(NODE_TABLES[name]) else rows
        self._hold(len(rows) * 10)

    def _hold(self, weight: int) -> None:
        self._held += weight
        if self._held >= ROWS_PER_GROUP:
            self._flush()

    def _flush(self) -> None:
        cells = []
        for name, columns in NODE_TABLES.items():
            tables, rows = self._tables.pop(name, []), self._rows.pop(name, [])
            tables += [from_rows(columns, rows)] if rows else []
            if any(map(len, tables)):
                cells.append(_cell(pa.concat_tables(tables)))
                self._empty.discard(name)
            else:
                cells.append(_empty_cell(name))
        self._await_encoding()
        group = pa.Table.from_arrays(cells, schema=_SCHEMA)
        self._encoding = self._encoder.submit(self._writer.write_table, group)
        self._held = 0

    def _await_encoding(self) -> None:
        if self._encoding:
            self._encoding.result()

    def finish(self) -> None:
        self._flush()
        self._await_encoding()
        self._writer.add_key_value_metadata(
            {FORMAT_KEY.decode(): str(FORMAT_VERSION), _EMPTY_KEY: " ".join(sorted(self._empty))}
        )

    def close(self) -> None:
        self._encoder.shutdown()
        with self._sink:
            self._writer.close()


def part_name(host: str, step_id: str | None) -> str:
    return quote(f"{host}.{step_id}" if step_id else host, safe="", errors="surrogateescape")[:200]


@contextmanager
def write_node(
    folder: UserFolder, run_id: str, part: str, *, is_delivery: bool = False
) -> Iterator[NodeWriter]:
    """Writing a part twice leaves one file, with the same contents.

    A node's late delivery does not bring back a run that was deleted. Importing it again does.
    """
    if not is_delivery:
        notes.unmark_deleted(folder, run_id)
    try:
        with whole_file(pending.node_path(folder, run_id, part)) as file:
            writer = NodeWriter(file)
            try:
                yield writer
                writer.finish()
            finally:
                writer.close()
        pending.mark(folder, run_id, part)
    except FileNotFoundError:
        if not notes.is_deleted(folder, run_id):  # which takes the run's folder away
            raise
    if notes.is_deleted(folder, run_id):
        pending.remove_node_files(folder, run_id)


def _with_later_columns(batch: pa.RecordBatch, columns: Columns) -> pa.RecordBatch:
    """Those that came after the file was written are NULL."""
    for name in columns.keys() - set(batch.schema.names):
        field = arrow_schema(columns).field(name)
        batch = batch.append_column(field, nulls(len(batch), field.type))
    return batch


class NodeFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._open: pq.ParquetFile | None = None
        with self._reading() as file:
            keys = file.metadata.metadata or {}
            self._names = set(file.schema_arrow.names)
        self._empty = keys.get(_EMPTY_KEY.encode(), b"").split()
        version = keys.get(FORMAT_KEY, b"")
        check_version(int(version) if version.isdigit() else None, path)

    @contextmanager
    def _noticing_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError, KeyError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise DamagedFileError(f"{self.path} is damaged ({error})".strip()) from None

    @contextmanager
    def _reading(self) -> Iterator[pq.ParquetFile]:
        if self._open:
            with self._noticing_damage():
                yield self._open
        else:
            with open(self.path, "rb") as raw, self._noticing_damage():
                yield pq.ParquetFile(raw, page_checksum_verification=True)

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """For reading several tables, since opening the file takes longer than reading most."""
        with open(self.path, "rb") as raw:
            with self._noticing_damage():
                self._open = pq.ParquetFile(raw, page_checksum_verification=True)
            try:
                yield
            finally:
                self._open = None

    def batches(self, name: str, only: Collection[str] = ()) -> Iterator[pa.RecordBatch]:
        """With `only`, the other columns are left out."""
        # A file lacks the tables that came after it was written.
        if name.encode() in self._empty or name not in self._names:
            return
        columns = {key: NODE_TABLES[name][key] for key in only} or NODE_TABLES[name]
        paths = [f"{name}.list.element.{key}" for key in only] or [name]
        with self._reading() as file:
            for group in range(file.num_row_groups):
                column = file.read_row_group(group, paths, use_threads=False).column(name)
                for cells in column.chunks:
                    if len(rows := cast("pa.ListArray[Any]", cells).flatten()):
                        batch = pa.RecordBatch.from_struct_array(cast("pa.StructArray", rows))
                        yield _with_later_columns(batch, columns)

    def table(self, name: str) -> pa.Table:
        batches = list(self.batches(name))
        return pa.Table.from_batches(batches) if batches else from_rows(NODE_TABLES[name], [])

    def rows(self, name: str) -> list[Row]:
        return [row for batch in self.batches(name) for row in batch.to_pylist()]

    def verify(self) -> None:
        """Read every page against its checksum. It is much faster inside `kept_open`."""
        counts = {name: sum(map(len, self.batches(name))) for name in NODE_TABLES}
        if counts["step"] != 1:
            raise DamagedFileError(f"{self.path} is damaged (it describes no step)")
