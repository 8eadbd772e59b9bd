"""Sets up a pass in tools/trace, and reads what it has counted."""

from collections.abc import Callable, Iterable
from ctypes import c_uint64
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflow.errors import PerFlowError
from perflow.trace import native
from perflow.trace.settings import LEAST_SHARED_ACCESSES, AnalysisSettings

Rows = NDArray[np.uint64]
HISTOGRAM = ("distance", "count", "data_count")
NO_MEMORY = "there is not enough memory. Use fewer workers or tools, or smaller caches."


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


@dataclass(frozen=True)
class Sites:
    """What is counted by address, and has yet to be named. Its rows are those of native.py."""

    misses: Rows
    instructions: Rows
    uses: Rows


def create_pass(
    settings: AnalysisSettings, threads: int, read_block: Any = None, take_columns: Any = None
) -> int:
    """The caller keeps the callbacks alive, and frees the result."""
    options = native.Options(
        threads=threads,
        workers=settings.workers,
        with_executions=bool({"opcodes", "branches"} & set(settings.tools)),
        line_bits=settings.line_bytes.bit_length() - 1,
        least_shared_accesses=LEAST_SHARED_ACCESSES,
        quantum=settings.quantum if settings.on_cores else 0,
        block_threshold_us=settings.block_threshold_us,
        block_scale=settings.block_scale,
        max_block=settings.max_block,
        max_load_imbalance=settings.max_load_imbalance,
    )
    for tool in ("counts", "reuse", "cache", "sharing"):
        setattr(options, f"with_{tool}", tool in settings.tools)
    for name, cache in {"l1i": settings.l1i, "l1d": settings.l1d, "ll": settings.ll}.items():
        setattr(options, f"{name}_sets", cache.sets(settings.line_bytes))
        setattr(options, f"{name}_ways", cache.ways)
    callbacks = read_block or native.ReadBlock(), take_columns or native.TakeColumns()
    if not (analysis := native.library().perflow_trace_create(options, *callbacks)):
        raise PerFlowError(NO_MEMORY)
    return int(analysis)


def _copied(rows: Any, count: c_uint64, columns: tuple[str, ...]) -> Rows:
    shape = count.value, len(columns)
    return np.ctypeslib.as_array(rows, shape).copy() if count else np.zeros(shape, np.uint64)


def read_totals(analysis: int) -> native.Totals:
    """Once, when every worker has returned, and before the rest is read."""
    native.library().perflow_trace_totals(analysis, totals := native.Totals())
    if totals.fault == 1:
        raise PerFlowError(NO_MEMORY)
    return totals


def read_sites(analysis: int, workers: int) -> Sites:
    def of_all(rows_of: Callable[..., Any], columns: tuple[str, ...]) -> Rows:
        count = c_uint64()
        return np.concatenate(
            [_copied(rows_of(analysis, worker, count), count, columns) for worker in range(workers)]
        )

    library = native.library()
    return Sites(
        of_all(library.perflow_trace_sites, native.SITE_ROW),
        of_all(library.perflow_trace_instructions, native.INSTRUCTION_ROW),
        of_all(library.perflow_trace_uses, native.USE_ROW),
    )


def read_tallies(
    analysis: int,
    settings: AnalysisSettings,
    totals: native.Totals,
    thread_order: Iterable[int],
    wall_s: float,
) -> Tallies:
    library, count = native.library(), c_uint64()
    threads = [library.perflow_trace_thread(analysis, thread) for thread in thread_order]
    cores = [(c_uint64 * len(native.CORE_ROW))() for _ in range(settings.workers)]
    for worker, row in enumerate(cores):
        library.perflow_trace_core(analysis, worker, row)
    counts = _copied(library.perflow_trace_distances(analysis, count), count, HISTOGRAM[1:])
    distances = np.flatnonzero(counts[:, 0])
    return Tallies(
        settings,
        [{name: row[i] for i, name in enumerate(native.THREAD_ROW)} for row in threads],
        [dict(zip(native.CORE_ROW, row, strict=True)) for row in cores],
        np.column_stack([distances.astype(np.uint64), counts[distances]]),
        totals.unique_instructions,
        totals.lines,
        totals.peak_imbalance,
        wall_s,
    )
