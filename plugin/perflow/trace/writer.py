"""Writes one thread's records: to its file, or to an analysis that is running."""

import gzip
import os
import platform
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from perflow.trace import records
from perflow.trace.records import RECORD, marker

# The first with a timestamp on either side of a system call.
_VERSION = 6
_UNKNOWN_CPU = 2**64 - 1
_ID_BYTES = 4


class Output(Protocol):
    """It is given whole records."""

    def write(self, data: bytes, /) -> object: ...
    def close(self) -> None: ...


class ThreadFile:
    """It is hidden until it is whole."""

    def __init__(self, path: Path) -> None:
        self._path, self._partial = path, path.with_name(f".{path.name}.partial")
        self._file = gzip.GzipFile(self._partial, "xb", compresslevel=4)

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def close(self) -> None:
        self._file.close()
        os.replace(self._partial, self._path)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        self._partial.unlink(missing_ok=True)
        self._path.unlink(missing_ok=True)


def _instant(time_us: int) -> bytes:
    return marker(records.TIMESTAMP, time_us) + marker(records.CPU, _UNKNOWN_CPU)


class ThreadWriter:
    def __init__(self, output: Output, pid: int, tid: int, started_us: int) -> None:
        self._output, self._tid, self._window = output, tid, 0
        # Its next records need a timestamp, since it has made a call or others have run.
        self.has_paused = True
        self.may_be_blocked = False
        file_type = records.ARCHITECTURES.get(platform.machine(), 0) | records.MARKS_CALLS
        output.write(
            RECORD.pack(records.HEADER, 0, _VERSION)
            + marker(records.VERSION, _VERSION)
            + marker(records.FILE_TYPE, file_type)
            + RECORD.pack(records.THREAD, _ID_BYTES, tid)
            + RECORD.pack(records.PID, _ID_BYTES, pid)
            + _instant(started_us)
        )

    def write(self, accesses: bytes, time_us: int, window: int) -> None:
        """`window` counts the entries to the traced region."""
        if window != self._window:
            self._output.write(marker(records.WINDOW, window))
        if self.has_paused or window != self._window:
            self._output.write(_instant(time_us))
        self.has_paused = self.may_be_blocked = False
        self._window = window
        self._output.write(accesses)

    def enter_call(self, number: int, may_block: bool, time_us: int) -> None:
        self._output.write(
            _instant(time_us)
            + marker(records.SYSTEM_CALL, number)
            + marker(records.MAY_BLOCK, 0) * may_block
        )
        self.has_paused, self.may_be_blocked = True, may_block

    def finish(self) -> None:
        ending = RECORD.pack(records.THREAD_EXIT, _ID_BYTES, self._tid)
        self._output.write(ending + RECORD.pack(records.FOOTER, 0, 0))
        self._output.close()
