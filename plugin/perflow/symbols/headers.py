"""An ELF file's headers and notes. pyelftools takes 5 ms a file for these, while srun waits."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_GNU_EH_FRAME = 1, 2, 4, 0x6474E550
SHT_NOTE, SHT_NOBITS = 7, 8

_FILE = struct.Struct("<6s26xQQ6xHHHHH")
_MAGIC = b"\x7fELF\x02\x01"  # 64-bit and little-endian
_PROGRAM = struct.Struct("<IIQQ8xQ8xQ")
_SECTION = struct.Struct("<II8xQQQIIQ8x")
_NOTE = struct.Struct("<III")
_SEE_FIRST_SECTION = 0xFFFF

Read = Callable[[int, int], bytes]  # takes an offset and a size


class ProgramHeader(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    size: int
    alignment: int


class SectionHeader(NamedTuple):
    name: int
    type: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class Headers:
    """Raises ValueError for a file that is cut short or of another kind."""

    def __init__(self, read: Read) -> None:
        self._read = read
        start = read(0, _FILE.size)
        if len(start) < _FILE.size or not start.startswith(_MAGIC):
            raise ValueError("it has no 64-bit little-endian header")
        self.machine = int.from_bytes(start[18:20], "little")
        _, at, self._at, size, count, self._size, self._count, self._names = _FILE.unpack(start)
        count = self._first_section().info if count == _SEE_FIRST_SECTION else count
        self.programs = [ProgramHeader(*row) for row in self._rows(_PROGRAM, at, size, count)]

    def _rows(self, row: struct.Struct, at: int, size: int, count: int) -> list[tuple[int, ...]]:
        if not count:
            return []
        table = self._read(at, size * count)
        if size < row.size or len(table) < size * count:
            raise ValueError("a table of its headers is cut short")
        return [row.unpack_from(table, place) for place in range(0, len(table), size)]

    def _first_section(self) -> SectionHeader:
        """It holds the numbers that are too large for the file's header."""
        return SectionHeader(*self._rows(_SECTION, self._at, self._size, 1)[0])

    def sections(self) -> list[tuple[bytes, SectionHeader]]:
        if not self._at:
            return []
        count = self._count or self._first_section().size
        found = [SectionHeader(*row) for row in self._rows(_SECTION, self._at, self._size, count)]
        index = self._first_section().link if self._names == _SEE_FIRST_SECTION else self._names
        names = self._read(found[index].offset, found[index].size) if index < len(found) else b""
        # No name that is looked up is longer.
        return [(names[each.name : each.name + 32].partition(b"\0")[0], each) for each in found]


def notes(content: bytes, alignment: int) -> Iterator[tuple[bytes, int, bytes]]:
    """The owner, type and value of each."""
    padding, place = 7 if alignment == 8 else 3, 0
    while place + _NOTE.size <= len(content):
        owner_size, size, kind = _NOTE.unpack_from(content, place)
        owner = place + _NOTE.size
        value = (owner + owner_size + padding) & ~padding
        yield content[owner : owner + owner_size], kind, content[value : value + size]
        place = (value + size + padding) & ~padding
