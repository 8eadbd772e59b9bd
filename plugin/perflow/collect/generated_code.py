"""Names generated code, from the perf map or the jitdump that its compiler wrote."""

import bisect
import os
import re
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from perflow.symbols.names import demangle

_Function = tuple[int, int, bytes]  # its address, size and name

_LARGEST_FILE = 256 << 20
_CLOCK_SLACK_NS = 10**9
_MAP_LINE = re.compile(
    rb"^(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(\S[^\r\n]*)", re.MULTILINE
)
_FILE_HEADER, _RECORD = struct.Struct("<III"), struct.Struct("<IIQ")
_CODE_LOAD, _LOAD = 0, struct.Struct("<IIQQQQ")
# Julia numbers each compilation, and differently in each run.
_JULIA = re.compile(r"(?:julia|japi\d)_(.+)_\d+")


def functions_in_map(data: bytes) -> Iterator[_Function]:
    lines = _MAP_LINE.findall(data.removeprefix(b"\xef\xbb\xbf"))
    return ((int(start, 16), int(size, 16), name.rstrip()) for start, size, name in lines)


def functions_in_jitdump(data: bytes) -> Iterator[_Function]:
    """It may end in the middle of a record."""
    with suppress(struct.error):
        place = _FILE_HEADER.unpack_from(data)[2]
        while (record := _RECORD.unpack_from(data, place))[1] >= _RECORD.size:
            if record[0] == _CODE_LOAD:
                *_, start, size, _ = _LOAD.unpack_from(data, place + _RECORD.size)
                name = data[place + _RECORD.size + _LOAD.size : place + record[1]]
                yield from [(start, size, name.partition(b"\0")[0])] if b"\0" in name[1:] else []
            place += record[1]


def _read_own(path: str, since_ns: int) -> bytes:
    """Anyone can put a file in /tmp, and an earlier process with the same pid may have left one."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError, ValueError), open(os.open(path, flags), "rb") as file:
        status = os.fstat(file.fileno())
        is_own = stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid()
        if is_own and status.st_mtime_ns >= since_ns - _CLOCK_SLACK_NS:
            return file.read(min(status.st_size, _LARGEST_FILE))
    return b""


class GeneratedCode:
    """One process's. `jitdumps` are those that any process of its spool had mapped."""

    def __init__(self, pid: int, started_ns: int, jitdumps: Iterable[str]) -> None:
        found = list(functions_in_map(_read_own(f"/tmp/perf-{pid}.map", started_ns)))
        for path in jitdumps:
            if path.endswith(f"/jit-{pid}.dump"):
                found += functions_in_jitdump(_read_own(path, started_ns))
        self._functions = {start: (size, name) for start, size, name in found}  # the last counts
        self._starts = sorted(self._functions)

    def name_at(self, address: int) -> str | None:
        place = bisect.bisect_right(self._starts, address)
        start = self._starts[place - 1] if place else 0
        size, raw = self._functions.get(start, (0, b""))
        if address >= start + size:
            return None
        name = raw.decode(errors="replace")
        julia = _JULIA.fullmatch(name)
        return julia[1] if julia else demangle(name) if name.startswith("_Z") else name
