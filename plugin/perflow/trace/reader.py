"""`perflow.read_trace`: a trace's records as Arrow batches, for a tool of one's own."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from perflow.errors import UsageError
from perflow.trace import native
from perflow.trace.engine import Pass
from perflow.trace.files import thread_files
from perflow.trace.settings import MOST_WORKERS, AnalysisSettings

_FIELDS: list[tuple[str, pa.DataType]] = [
    ("core", pa.int16()),
    ("pid", pa.uint64()),
    ("tid", pa.uint64()),
    ("kind", pa.dictionary(pa.int8(), pa.string())),
    ("pc", pa.uint64()),
    ("address", pa.uint64()),
    ("size", pa.uint16()),
]
SCHEMA = pa.schema(_FIELDS)
_KINDS = pa.array(native.KINDS)
_QUEUED_BATCHES = 2
_LOOK_UP_S = 0.1


class _AbandonedError(Exception):
    """Nobody will read the rest."""


def _batch(core: int | None, columns: native.Columns) -> pa.RecordBatch:
    rows = columns.rows
    arrays: dict[str, Any] = {
        name: pa.array(np.ctypeslib.as_array(getattr(columns, name))[:rows].copy())
        for name in SCHEMA.names[1:]
    }
    arrays["kind"] = pa.DictionaryArray.from_arrays(arrays["kind"], _KINDS, safe=False)
    cores = pa.nulls(rows, pa.int16()) if core is None else pa.array(np.full(rows, core, np.int16))
    return pa.record_batch([cores, *arrays.values()], schema=SCHEMA)


def _batches(files: list[Path], cores: int | None) -> Iterator[pa.RecordBatch]:
    """The pass runs beside the reader, and waits for it."""
    made: queue.Queue[pa.RecordBatch | Exception | None] = queue.Queue(_QUEUED_BATCHES)
    is_abandoned = threading.Event()

    def put(item: pa.RecordBatch | Exception | None) -> None:
        # A script may end with its reader half read, and Python then waits for our threads.
        while not is_abandoned.is_set() and threading.main_thread().is_alive():
            with suppress(queue.Full):
                return made.put(item, timeout=_LOOK_UP_S)
        raise _AbandonedError

    def take(worker: int, columns: native.Columns) -> None:
        put(_batch(worker if cores else None, columns))

    def run() -> None:
        failure = None
        try:
            Pass(files, AnalysisSettings((), cores or 1, on_cores=bool(cores)), take).run()
        except Exception as error:
            failure = error
        with suppress(_AbandonedError):
            put(failure)

    threading.Thread(target=run, name="read_trace").start()
    try:
        while isinstance(item := made.get(), pa.RecordBatch):
            yield item
        if item:
            raise item
    finally:
        is_abandoned.set()


def read_trace(path: Path, cores: int | None) -> pa.RecordBatchReader:
    if cores is not None and not (isinstance(cores, int) and 1 <= cores <= MOST_WORKERS):
        raise UsageError(f"cores is {cores!r}. Give a whole number from 1 to {MOST_WORKERS:,}.")
    return pa.RecordBatchReader.from_batches(SCHEMA, _batches(thread_files(path), cores))
