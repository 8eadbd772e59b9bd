"""Sets up the collector, or a rule of the workflow, before it loads its libraries."""

import ctypes
from contextlib import suppress

from perflow.imports import tune_imports

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """Clearing new pages is a fifth of the work, unless numpy and Arrow reuse each other's."""
    with suppress(AttributeError):  # not glibc
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_ARENA_MAX, 4)  # with fewer, the threads wait for each other


def tune_for_collecting() -> None:
    reuse_freed_memory()
    tune_imports()
