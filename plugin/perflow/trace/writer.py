"""Writes one thread's file."""

import gzip
import os
import platform
from contextlib import suppress
from pathlib import Path

from perflow.trace import records
from perflow.trace.records import RECORD, marker

# The first with a timestamp on either side of a system call.
_VERSION = 6
_UNKNOWN_CPU = 2**64 - 1
_ID_BYTES = 4


def _instant(time_us: int) -> bytes:
    return marker(records.TIMESTAMP, time_us) + marker(records.CPU, _UNKNOWN_CPU)


class ThreadWriter:
    """Its file is hidden until it is whole."""

    def __init__(self, folder: Path, app: str, pid: int, tid: int, time_us: int) -> None:
        self.path = folder / f"drmemtrace.{app}.{tid}.trace.gz"
        self._tid = tid
        self._partial = folder / f".{tid}.partial"
        self._file = gzip.GzipFile(self._partial, "xb", compresslevel=4)
        self._is_in_call = False
        self.may_be_blocked = False
        file_type = records.ARCHITECTURES.get(platform.machine(), 0) | records.MARKS_CALLS
        self._file.write(
            RECORD.pack(records.HEADER, 0, _VERSION)
            + marker(records.VERSION, _VERSION)
            + marker(records.FILE_TYPE, file_type)
            + RECORD.pack(records.THREAD, _ID_BYTES, tid)
            + RECORD.pack(records.PID, _ID_BYTES, pid)
            + _instant(time_us)
        )

    def write(self, accesses: memoryview, time_us: int) -> None:
        if self._is_in_call:
            self._file.write(_instant(time_us))
        self._is_in_call = self.may_be_blocked = False
        self._file.write(accesses)

    def enter_call(self, number: int, may_block: bool, time_us: int) -> None:
        self._file.write(
            _instant(time_us)
            + marker(records.SYSTEM_CALL, number)
            + marker(records.MAY_BLOCK, 0) * may_block
        )
        self._is_in_call, self.may_be_blocked = True, may_block

    def finish(self) -> None:
        self._file.write(RECORD.pack(records.THREAD_EXIT, _ID_BYTES, self._tid))
        self._file.write(RECORD.pack(records.FOOTER, 0, 0))
        self._file.close()
        os.replace(self._partial, self.path)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        self._partial.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
