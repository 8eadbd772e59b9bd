"""Reads an ELF file's symbols and sections for symbolizing. numpy reads the large tables."""

import io
import lzma
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np

from perflow.errors import DamagedFileError
from perflow.symbols import headers

SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("section", "<u2"),
        ("start", "<u8"),
        ("size", "<u8"),
    ]
)
_OBJECT = 1
_FUNCTION_TYPES = (2, 10)  # STT_FUNC and STT_GNU_IFUNC
_LOCAL = 0
_PF_X = 1
_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 5, 6, 10
_DT_TABLES = (_DT_STRTAB, 4, 0x6FFFFEF5, 0x6FFFFFF0)  # with the two hash tables, and the versions
# The runtime records no more of a build id than this.
_BUILD_ID_DIGITS = 64
_BUILD_ID_NOTE = b"GNU\0", 3
_LARGEST_MINI_DEBUG, _MOST_DIGESTED = 256 << 20, 8 << 20
_MOST_NOTE_HOLDERS, _MOST_NOTE_BYTES = 64, 1 << 16


@dataclass(frozen=True)
class Segment:
    address: int
    offset: int
    size: int
    is_code: bool


@dataclass(frozen=True)
class Symbol:
    name: str
    start: int
    size: int
    is_local: bool


class SymbolTable:
    def __init__(self, entries: bytes, names: bytes, types: Sequence[int]) -> None:
        table = np.frombuffer(entries, SYMBOL, len(entries) // SYMBOL.itemsize)
        table = table[np.isin(table["info"] & 15, types) & (table["section"] != 0)]
        self._table = table[np.argsort(table["start"], kind="stable")]
        self._starts = np.ascontiguousarray(self._table["start"])
        self._names = names

    def before(self, address: int) -> list[Symbol]:
        """All names for the nearest start at or below `address`. It may end before `address`."""
        end = int(self._starts.searchsorted(np.uint64(address), "right"))
        first = int(self._starts.searchsorted(self._starts[end - 1])) if end else 0
        return self.symbols(first, end)

    def symbols(self, first: int = 0, end: int | None = None) -> list[Symbol]:
        symbols = []
        for name, info, _, _, start, size in self._table[first:end].tolist():
            text = self._names[name : self._names.find(b"\0", name)].decode(errors="replace")
            if text:
                symbols.append(Symbol(text, start, size, info >> 4 == _LOCAL))
        return symbols


class Elf:
    """The caller keeps `file` open. Any property raises DamagedFileError for a damaged one."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self.name = name
        self._size = file.seek(0, 2)
        with self._parsing():
            self._layout = headers.Headers(self._read)
        self.segments = [
            Segment(header.address, header.offset, header.size, bool(header.flags & _PF_X))
            for header in self._layout.programs
            if header.type == headers.PT_LOAD
        ]

    @property
    def machine_number(self) -> int:
        return self._layout.machine

    @property
    def descriptor(self) -> int:
        return self._file.fileno()

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a subclass uses pyelftools, which raises every kind
            raise DamagedFileError(f"{self.name} is not a whole ELF file ({error}).") from None

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(min(offset, self._size))
        return self._file.read(min(size, self._size))

    def read_at(self, address: int, size: int) -> bytes:
        for segment in self.segments:
            if segment.address <= address < segment.address + segment.size:
                return self._read(segment.offset + address - segment.address, size)
        return b""

    @cached_property
    def _sections(self) -> list[tuple[bytes, headers.SectionHeader]]:
        with self._parsing():
            return self._layout.sections()

    def _header_of(self, name: str) -> headers.SectionHeader | None:
        wanted = name.encode()
        return next((each for known, each in self._sections if known == wanted), None)

    def section(self, name: str, most_bytes: int = 1 << 62) -> bytes:
        section = self._header_of(name)
        if section is None or section.type == headers.SHT_NOBITS:
            return b""
        with self._parsing():
            return self._read(section.offset, min(section.size, most_bytes))

    def address_of(self, name: str) -> int | None:
        """Of a section."""
        return section.address if (section := self._header_of(name)) else None

    @cached_property
    def names_digest(self) -> int:
        """Of its symbols' names, which GNU ld leaves out of the build id. 0 if it is stripped."""
        return zlib.crc32(self.section(".strtab", _MOST_DIGESTED))

    @cached_property
    def build_id(self) -> str | None:
        # A debug file's segments are placeholders, and a binary may have no sections.
        sections = [each for _, each in self._sections if each.type == headers.SHT_NOTE]
        segments = [each for each in self._layout.programs if each.type == headers.PT_NOTE]
        for holder in (sections or segments)[:_MOST_NOTE_HOLDERS]:
            with self._parsing():
                content = self._read(holder.offset, min(holder.size, _MOST_NOTE_BYTES))
            for owner, kind, value in headers.notes(content, holder.alignment):
                if (owner, kind) == _BUILD_ID_NOTE:
                    return value.hex()[:_BUILD_ID_DIGITS]
        return None

    @cached_property
    def has_lines(self) -> bool:
        return any(name in (b".debug_info", b".zdebug_info") for name, _ in self._sections)

    @cached_property
    def debug_link(self) -> tuple[bytes, int] | None:
        """The name and CRC-32 of its separate debug file."""
        link = self.section(".gnu_debuglink")
        return (link.partition(b"\0")[0], int.from_bytes(link[-4:], "little")) if link else None

    def _loaded_symbols(self) -> tuple[bytes, bytes]:
        """The exported symbols and their names, found as the loader does, without any sections."""
        dynamic = (each for each in self._layout.programs if each.type == headers.PT_DYNAMIC)
        content = b"".join(self._read(each.offset, min(each.size, 1 << 16)) for each in dynamic)
        tags = dict(np.frombuffer(content, "<u8", len(content) // 16 * 2).reshape(-1, 2).tolist())
        start = tags.get(_DT_SYMTAB, 0)
        # Nothing gives the table's length, but one of the other tables follows it.
        end = min((tags[tag] for tag in _DT_TABLES if tags.get(tag, 0) > start), default=start)
        names = self.read_at(tags.get(_DT_STRTAB, 0), tags.get(_DT_STRSZ, 0))
        return self.read_at(start, end - start if start else 0), names

    def symbol_tables(self, *, of_data: bool = False) -> list[SymbolTable]:
        tables = [
            (self.section(table), self.section(names))
            for table, names in ((".symtab", ".strtab"), (".dynsym", ".dynstr"))
        ]
        types = [_OBJECT] if of_data else _FUNCTION_TYPES
        with suppress(lzma.LZMAError, DamagedFileError):
            # Fedora and RHEL keep a stripped binary's functions in an ELF file within it.
            if packed := self.section(".gnu_debugdata"):
                content = lzma.LZMADecompressor().decompress(packed, _LARGEST_MINI_DEBUG)
                inner = Elf(io.BytesIO(content), self.name)
                tables.append((inner.section(".symtab"), inner.section(".strtab")))
        return [
            SymbolTable(*each, types)
            for each in (tables if self._sections else [self._loaded_symbols()])
        ]

    @cached_property
    def _frame_index(self) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
        """From .eh_frame_hdr: a row of functions' starts, and a row of their entries' addresses."""
        for header in self._layout.programs:
            if header.type == headers.PT_GNU_EH_FRAME:
                index = self._read(header.offset, header.size)
                if (
                    index[:4] == b"\x01\x1b\x03\x3b"
                    and len(index) >= 12
                    and header.address < 1 << 62
                ):
                    count = min(int.from_bytes(index[8:12], "little"), (len(index) - 12) // 8)
                    pairs = np.frombuffer(index, "<i4", 2 * count, 12).astype(np.int64)
                    return np.ascontiguousarray((pairs + header.address).reshape(-1, 2).T)
        return np.zeros((2, 0), np.int64)

    def function_start(self, address: int) -> int | None:
        return found.start if (found := self.function_range(address)) else None

    def function_range(self, address: int) -> range | None:
        """By the unwind tables, which stripping leaves in place."""
        starts, entries = self._frame_index
        position = int(starts.searchsorted(address, "right")) - 1
        if position < 0:
            return None
        start, entry = int(starts[position]), int(entries[position])
        fields = self.read_at(entry + 8, 16)
        for width in (4, 8):  # a start relative to itself, then a length
            if entry + 8 + int.from_bytes(fields[:width], "little", signed=True) == start:
                length = int.from_bytes(fields[width : 2 * width], "little")
                if 0 < length < 0xFFFFFFFF:
                    return range(start, start + length) if address < start + length else None
        return None
