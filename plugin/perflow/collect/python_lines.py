"""Decodes CPython's tables of lines, in their three formats."""

import bisect
import re
import struct
from collections.abc import Iterator

# The length of a stretch of bytecode, and its line less the one before, or None if it has none.
_Step = tuple[int, int | None]

_NO_LINE_310 = -128
_ONE_LINE, _NO_COLUMNS, _NO_LOCATION = 10, 13, 15


def _pairs(table: bytes) -> Iterator[tuple[int, int]]:
    return struct.iter_unpack("Bb", table[: len(table) // 2 * 2])


def _lnotab(table: bytes) -> Iterator[_Step]:
    """Up to 3.9, a pair says where the line changes, and by how much."""
    pending = 0
    for length, change in _pairs(table):
        yield length, pending
        pending = change
    yield 1 << 32, pending


def _linetable(table: bytes) -> Iterator[_Step]:
    return ((n, None if change == _NO_LINE_310 else change) for n, change in _pairs(table))


def _signed_varint(data: bytes) -> int:
    value = 0
    for place, byte in enumerate(data[:5]):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1


def _locations(table: bytes) -> Iterator[_Step]:
    """From 3.11. Only an entry's first byte has its high bit set."""
    for entry in re.findall(rb"[\x80-\xff][\x00-\x7f]*", table):
        form, length = entry[0] >> 3 & 15, 2 * ((entry[0] & 7) + 1)
        if form == _NO_LOCATION:
            yield length, None
        else:
            yield (
                length,
                _signed_varint(entry[1:]) if form >= _NO_COLUMNS else max(0, form - _ONE_LINE),
            )


class LineTable:
    def __init__(self, table: bytes, first_line: int, minor: int) -> None:
        decode = _locations if minor >= 11 else _linetable if minor == 10 else _lnotab
        self._ends: list[int] = []
        self._lines: list[int | None] = []
        end, line = 0, first_line
        for length, change in decode(table):
            end, line = end + length, line + (change or 0)
            self._ends.append(end)
            self._lines.append(line if change is not None and 0 < line < 1 << 31 else None)

    def line_at(self, offset: int) -> int | None:
        """Of the instruction that many bytes into the bytecode."""
        place = bisect.bisect_right(self._ends, offset)
        return self._lines[place] if place < len(self._lines) else None
