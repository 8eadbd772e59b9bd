"""The functions and structures of tools/trace."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int64, c_uint64, c_void_p
from functools import cache

from perflow.resources import packaged

MISSES = (
    "l1i_misses", "l1d_load_misses", "l1d_store_misses",
    "ll_instruction_misses", "ll_load_misses", "ll_store_misses",
)  # fmt: skip
THREAD_ROW = (
    "pid", "tid", "file_type", "records", "instructions", "unique_instructions",
    "unfetched_instructions", "loads", "stores", "prefetches", *MISSES,
)  # fmt: skip
CORE_ROW = (
    "instructions", "idle", "switches", "preemptions", "blocks", "migrations", "balancing_waits",
    "waited_ns", *MISSES,
)  # fmt: skip
SITE_ROW = ("pid", "address", *MISSES)
INSTRUCTION_ROW = (
    "pid", "address", "size", "type", "executions", "taken", "not_taken",
    "encoding_size", "encoding_low", "encoding_high",
)  # fmt: skip
USE_ROW = (
    "pid", "tid", "line", "pc", "is_store", "count", "bytes",
    "first_us", "last_us", "thread_start_us", "thread_end_us",
)  # fmt: skip
KINDS = ("instruction", "load", "store", "prefetch", "repeat")
_BATCH_ROWS = 1 << 16


def _counts(names: str) -> list[tuple[str, type]]:
    return [(name, c_uint64) for name in names.split()]


class Options(ctypes.Structure):
    _fields_ = (
        *_counts("""threads workers with_counts with_reuse with_cache with_executions with_sharing
            line_bits least_shared_accesses l1i_sets l1i_ways l1d_sets l1d_ways ll_sets ll_ways
            quantum block_threshold_us block_scale max_block"""),
        ("max_load_imbalance", c_double),
    )


class Totals(ctypes.Structure):
    _fields_ = (
        *_counts("unique_instructions lines"),
        ("peak_imbalance", c_double),
        *_counts("fault thread offset value"),
    )


class Parsed(ctypes.Structure):
    _fields_ = _counts("bytes records instructions pc has_accessed")


class Columns(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64 * _BATCH_ROWS) for name in ("pid", "tid", "pc", "address")),
        ("size", ctypes.c_uint16 * _BATCH_ROWS),
        ("kind", ctypes.c_int8 * _BATCH_ROWS),
        ("rows", c_uint64),
    )


ReadBlock = ctypes.CFUNCTYPE(c_int64, c_uint64, c_uint64, POINTER(c_char_p))
TakeColumns = ctypes.CFUNCTYPE(c_bool, c_uint64, POINTER(Columns))
_ROWS = POINTER(c_uint64)
_FUNCTIONS = {
    "create": (c_void_p, [POINTER(Options), ReadBlock, TakeColumns]),
    "add_thread": (None, [c_void_p]),
    "feed": (c_bool, [c_void_p, c_uint64, c_char_p, c_uint64]),
    "work": (None, [c_void_p, c_uint64]),
    "stop": (None, [c_void_p]),
    "free": (None, [c_void_p]),
    "activity": (c_bool, [c_void_p, c_uint64, _ROWS]),
    "totals": (None, [c_void_p, POINTER(Totals)]),
    "thread": (_ROWS, [c_void_p, c_uint64]),
    "core": (None, [c_void_p, c_uint64, _ROWS]),
    "distances": (_ROWS, [c_void_p, _ROWS]),
    "sites": (_ROWS, [c_void_p, c_uint64, _ROWS]),
    "instructions": (_ROWS, [c_void_p, c_uint64, _ROWS]),
    "uses": (_ROWS, [c_void_p, c_uint64, _ROWS]),
    "lackey": (None, [c_char_p, c_uint64, c_uint64, c_void_p, c_uint64, POINTER(Parsed)]),
}


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(packaged("lib/libperflow_trace.so")))
    for name, (result, arguments) in _FUNCTIONS.items():
        function = getattr(loaded, f"perflow_trace_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded
