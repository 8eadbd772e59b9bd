"""Named regions and heap snapshots. Without PerFlow's runtime in the process, they do nothing.

This file needs only the standard library, so you may copy it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

# As in perflow.h.
_MARKERS_1 = -0x50464C01
_BEGIN, _END, _SNAPSHOT = 1, 2, 3


@cache
def _entry() -> Callable[[int, bytes, int], None] | None:
    import ctypes

    ask = ctypes.CDLL(None).signal
    ask.argtypes, ask.restype = [ctypes.c_int, ctypes.c_void_p], ctypes.c_ssize_t
    address = ask(_MARKERS_1, None)
    # This kind keeps the interpreter's lock, which costs less than letting go of it.
    kind = ctypes.PYFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t)
    return None if address == -1 else kind(address)


def _mark(what: int, name: str) -> None:
    if entry := _entry():
        encoded = name.encode(errors="replace")
        entry(what, encoded, len(encoded))


@contextmanager
def region(name: str) -> Iterator[None]:
    """Count the calls, time and heap growth of a `with` block, or of a decorated function."""
    _mark(_BEGIN, name)
    try:
        yield
    finally:
        _mark(_END, name)


def snapshot(name: str) -> None:
    """Record who holds the heap now. It needs --perflow=heap."""
    _mark(_SNAPSHOT, name)
