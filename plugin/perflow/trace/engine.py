"""One pass over a trace. Each worker is a thread in C, which calls back for its next block."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from ctypes import c_uint64
from dataclasses import replace
from pathlib import Path
from typing import Any

from perflow.errors import DamagedFileError, PerFlowError
from perflow.trace import native
from perflow.trace.blocks import Blocks
from perflow.trace.records import RECORD
from perflow.trace.settings import AnalysisSettings
from perflow.trace.tallies import (
    NO_MEMORY,
    Sites,
    Tallies,
    create_pass,
    read_sites,
    read_tallies,
    read_totals,
)

logger = logging.getLogger(__name__)

# A block stays in the host's L2 cache until it is read. On cores every thread holds one.
BLOCK_BYTES = RECORD.size << 15
_LEAST_BLOCK_BYTES = RECORD.size << 10
_ALL_BLOCKS_BYTES = 128 << 20
_PROGRESS_S = 0.25
# By enum pf_fault, from PF_UNKNOWN_TYPE on.
_FAULTS = (
    "a record has the unknown type {value}. The file is damaged, or no drmemtrace trace.",
    "it is truncated inside a record. Copy or record it again.",
    "it is truncated, since it ends without a footer. Copy or record it again.",
    "records follow its footer. Give each thread a file of its own.",
    "a second thread, {value}, starts. Give the files of the threads, not of cores.",
    "a bundle of instructions is damaged. Copy or record it again.",
)


class Pass:
    """Run it once. Its threads are in the order of their paths.

    Each worker calls `take_columns` with its number and its next records. They must be copied.
    """

    sites: Sites

    def __init__(
        self,
        files: list[Path],
        settings: AnalysisSettings,
        take_columns: Callable[[int, native.Columns], None] | None = None,
    ) -> None:
        self._take_columns = take_columns
        self._sizes = {file: file.stat().st_size for file in files}
        held = len(files)
        if not settings.on_cores:
            settings = replace(settings, workers=min(settings.workers, len(files)))
            held = settings.workers
            if settings.workers > 1:  # so that no long thread is left for the end
                files = sorted(files, key=lambda file: -self._sizes[file])
        records = _ALL_BLOCKS_BYTES // held // RECORD.size
        block_bytes = min(BLOCK_BYTES, max(_LEAST_BLOCK_BYTES, records * RECORD.size))
        self._settings = settings
        self._files = [Blocks(file, block_bytes) for file in files]
        self._readers: list[Iterator[bytes]] = [iter(blocks) for blocks in self._files]
        self._in_use = [b""] * len(files)
        self._errors: list[BaseException] = []
        self._library = native.library()
        self._analysis = 0

    def next_block(self, worker: int, thread: int) -> bytes:
        """Called on the worker's own thread. Empty at the end of the file."""
        return next(self._readers[thread], b"")

    def activity(self, worker: int) -> tuple[int, bool]:
        """What a simulated core last published, and whether it is running: not held or idle."""
        activity = c_uint64()
        is_running = self._library.perflow_trace_activity(self._analysis, worker, activity)
        return activity.value, is_running

    def _read_block(self, worker: int, thread: int, where: Any) -> int:
        try:
            self._in_use[thread] = b""
            where[0] = self._in_use[thread] = block = self.next_block(worker, thread)
        except BaseException as error:  # it cannot pass through C
            self._errors.append(error)
            return -1
        return len(block)

    def _hand_over(self, worker: int, columns: Any) -> bool:
        try:
            if self._take_columns:
                self._take_columns(worker, columns.contents)
        except BaseException as error:  # it cannot pass through C
            self._errors.append(error)
        return not self._errors

    def _be_worker(self, number: int) -> None:
        """Its frame keeps the callback alive, even after an interrupt has unwound the caller."""
        self._library.perflow_trace_work(self._analysis, number)

    def _work(self) -> None:
        workers = []
        try:
            for number in range(self._settings.workers):
                workers.append(threading.Thread(target=self._be_worker, args=(number,)))
                try:
                    workers[-1].start()
                except RuntimeError:
                    raise PerFlowError(
                        f"only {number} workers could start. Ask for fewer, or raise `ulimit -u`."
                    ) from None
            total = max(1, sum(self._sizes.values()))
            for worker in workers:
                while worker.is_alive():
                    worker.join(_PROGRESS_S)
                    read = sum(file.position for file in self._files)
                    logger.info("Read %d %% of the trace", 100 * read // total)
        except BaseException:
            self._library.perflow_trace_stop(self._analysis)
            raise

    def _checked_totals(self) -> native.Totals:
        if self._errors:
            error = self._errors[0]
            raise PerFlowError(NO_MEMORY) if isinstance(error, MemoryError) else error
        if (totals := read_totals(self._analysis)).fault:
            file = self._files[totals.thread]
            where = f"offset {totals.offset}" + (" once unpacked" if file.is_packed else "")
            problem = _FAULTS[totals.fault - 2].format(value=totals.value)
            raise DamagedFileError(f"{file.path}, {where}: {problem}")
        return totals

    def run(self) -> Tallies:
        began, settings = time.monotonic(), self._settings
        self._callbacks = (
            native.ReadBlock(self._read_block),
            native.TakeColumns(self._hand_over) if self._take_columns else None,
        )
        self._analysis = create_pass(settings, len(self._files), *self._callbacks)
        # After an interrupt the workers may not have returned yet, so nothing is freed.
        self._work()
        try:
            totals = self._checked_totals()
            self.sites = read_sites(self._analysis, settings.workers)
            order = sorted(range(len(self._files)), key=lambda thread: self._files[thread].path)
            return read_tallies(self._analysis, settings, totals, order, time.monotonic() - began)
        finally:
            self._library.perflow_trace_free(self._analysis)
            del self._callbacks
