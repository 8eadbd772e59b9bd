"""One pass over a trace. Each worker is a thread in C, which calls back for its next block."""

import logging
import threading
import time
from collections.abc import Iterator
from ctypes import c_uint64
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflow.errors import DamagedFileError, PerFlowError
from perflow.trace import native
from perflow.trace.blocks import Blocks
from perflow.trace.records import RECORD
from perflow.trace.settings import AnalysisSettings

logger = logging.getLogger(__name__)

Rows = NDArray[np.uint64]
HISTOGRAM = ("distance", "count", "data_count")

# A block stays in the host's L2 cache until it is read. On cores every thread holds one.
BLOCK_BYTES = RECORD.size << 15
_LEAST_BLOCK_BYTES = RECORD.size << 10
_ALL_BLOCKS_BYTES = 128 << 20
_PROGRESS_S = 0.25
_NO_MEMORY = "there is not enough memory. Use fewer workers or tools, or smaller caches."
# By enum pf_fault, from PF_UNKNOWN_TYPE on.
_FAULTS = (
    "a record has the unknown type {value}. The file is damaged, or no drmemtrace trace.",
    "it is truncated inside a record. Copy or record it again.",
    "it is truncated, since it ends without a footer. Copy or record it again.",
    "records follow its footer. Give each thread a file of its own.",
    "a second thread, {value}, starts. Give the files of the threads, not of cores.",
    "a bundle of instructions is damaged. Copy or record it again.",
)


@dataclass(frozen=True)
class Tallies:
    """The columns are those of native.py, and for `histogram`, of HISTOGRAM."""

    settings: AnalysisSettings
    threads: list[dict[str, int]]
    cores: list[dict[str, int]]
    histogram: Rows
    unique_instructions: int
    lines: int
    peak_imbalance: float
    wall_s: float


def _options(settings: AnalysisSettings, threads: int) -> native.Options:
    options = native.Options(
        threads=threads,
        workers=settings.workers,
        line_bits=settings.line_bytes.bit_length() - 1,
        quantum=settings.quantum if settings.on_cores else 0,
        block_threshold_us=settings.block_threshold_us,
        block_scale=settings.block_scale,
        max_block=settings.max_block,
        max_load_imbalance=settings.max_load_imbalance,
    )
    for tool in ("counts", "reuse", "cache"):
        setattr(options, f"with_{tool}", tool in settings.tools)
    for name, cache in {"l1i": settings.l1i, "l1d": settings.l1d, "ll": settings.ll}.items():
        setattr(options, f"{name}_sets", cache.sets(settings.line_bytes))
        setattr(options, f"{name}_ways", cache.ways)
    return options


def _copied(rows: Any, count: c_uint64, columns: tuple[str, ...]) -> Rows:
    shape = count.value, len(columns)
    return np.ctypeslib.as_array(rows, shape).copy() if count else np.zeros(shape, np.uint64)


class Pass:
    """Run it once. Its threads are in the order of their paths, and `sites` has their misses."""

    def __init__(self, files: list[Path], settings: AnalysisSettings) -> None:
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
        self._analysis: int | None = None
        self.sites: Rows = np.zeros((0, len(native.SITE_ROW)), np.uint64)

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

    def _check(self, totals: native.Totals) -> None:
        if self._errors:
            error = self._errors[0]
            raise PerFlowError(_NO_MEMORY) if isinstance(error, MemoryError) else error
        if totals.fault == 1:
            raise PerFlowError(_NO_MEMORY)
        if totals.fault:
            file = self._files[totals.thread]
            where = f"offset {totals.offset}" + (" once unpacked" if file.is_packed else "")
            problem = _FAULTS[totals.fault - 2].format(value=totals.value)
            raise DamagedFileError(f"{file.path}, {where}: {problem}")

    def _tallies(self, began: float) -> Tallies:
        library, analysis, workers = self._library, self._analysis, range(self._settings.workers)
        totals, count = native.Totals(), c_uint64()
        library.perflow_trace_totals(analysis, totals)
        self._check(totals)
        order = sorted(range(len(self._files)), key=lambda thread: self._files[thread].path)
        threads = [library.perflow_trace_thread(analysis, thread) for thread in order]
        cores = [(c_uint64 * len(native.CORE_ROW))() for _ in workers]
        for worker, row in enumerate(cores):
            library.perflow_trace_core(analysis, worker, row)
        sites = [
            _copied(library.perflow_trace_sites(analysis, worker, count), count, native.SITE_ROW)
            for worker in workers
        ]
        self.sites = np.concatenate(sites)
        counts = _copied(library.perflow_trace_distances(analysis, count), count, HISTOGRAM[1:])
        distances = np.flatnonzero(counts[:, 0])
        return Tallies(
            self._settings,
            [{name: row[i] for i, name in enumerate(native.THREAD_ROW)} for row in threads],
            [dict(zip(native.CORE_ROW, row, strict=True)) for row in cores],
            np.column_stack([distances.astype(np.uint64), counts[distances]]),
            totals.unique_instructions,
            totals.lines,
            totals.peak_imbalance,
            time.monotonic() - began,
        )

    def run(self) -> Tallies:
        began = time.monotonic()
        self._callback = native.ReadBlock(self._read_block)
        options = _options(self._settings, len(self._files))
        self._analysis = self._library.perflow_trace_create(options, self._callback)
        if not self._analysis:
            raise PerFlowError(_NO_MEMORY)
        # After an interrupt the workers may not have returned yet, so nothing is freed.
        self._work()
        try:
            return self._tallies(began)
        finally:
            self._library.perflow_trace_free(self._analysis)
            del self._callback
