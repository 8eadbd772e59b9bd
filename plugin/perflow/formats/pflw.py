""".pflw (stacks and their counts) and .libmap (what was mapped where). docs/formats.md has both."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path

from perflow.errors import DamagedFileError

_PFLW_HEADER = struct.Struct("<IHBxQI4xQ32x")
_PFLW_ENTRY = struct.Struct("<I4xQ")
_LIBMAP_HEADER = struct.Struct("<IH2xIIQ40x")
_LIBMAP_ENTRY = struct.Struct("<QQB7xI4x")
_PFLW_MAGIC, _LIBMAP_MAGIC = 0x50464C57, 0x504C4D50

MAX_FILE_BYTES = 1 << 30
MAX_DEPTH = 4096
_MAX_COUNT = 1 << 40


@dataclass(frozen=True)
class Stack:
    """`addresses` are the interrupted instruction and then the return addresses."""

    count: int
    addresses: tuple[int, ...]


@dataclass(frozen=True)
class PflwStacks:
    written_ns: int | None
    max_depth: int
    stacks: list[Stack]


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    is_code: bool
    path: str


class _Reader:
    def __init__(self, path: Path, header: struct.Struct, magic: int) -> None:
        self._path = path
        self._at = 0
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise self.error("it is larger than 1 GiB")
            self._data = file.read(MAX_FILE_BYTES)
        if self._data[:4] != struct.pack("<I", magic):
            raise self.error(f"it does not start as a {path.suffix} file does")
        _, version, *self.header = self.take(header)
        if version != 1:
            raise self.error(f"it has version {version}, and only 1 is known")

    def error(self, reason: str) -> DamagedFileError:
        return DamagedFileError(
            f"cannot import {self._path}: {reason}. "
            "Copy it again, or move it away to import the rest."
        )

    def take_bytes(self, length: int) -> bytes:
        self._at += length
        if self._at > len(self._data):
            raise self.error("it is cut short")
        return self._data[self._at - length : self._at]

    def take(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self.take_bytes(layout.size))


def _unix_ns(time: int) -> int | None:
    """The format does not give the unit, but only one makes the time a year from 2001 to 2096."""
    return next(
        (time * k for k in (10**9, 10**6, 10**3, 1) if 10**18 <= time * k < 4 * 10**18), None
    )


def read_pflw(path: Path) -> PflwStacks:
    reader = _Reader(path, _PFLW_HEADER, _PFLW_MAGIC)
    compression, entries, max_depth, time = reader.header
    if compression:
        raise reader.error("it is compressed, and only plain files can be read")
    stacks = []
    for _ in range(entries):
        depth, count = reader.take(_PFLW_ENTRY)
        if depth > MAX_DEPTH or count > _MAX_COUNT:
            raise reader.error(f"it claims {count} samples of a stack {depth} frames deep")
        stored = struct.unpack(f"<{depth}Q", reader.take_bytes(8 * depth))
        stacks.append(Stack(count, tuple(address + 2 for address in stored)))
    return PflwStacks(_unix_ns(time), max_depth, stacks)


def read_libmap(path: Path) -> list[Mapping]:
    reader = _Reader(path, _LIBMAP_HEADER, _LIBMAP_MAGIC)
    mappings = []
    for _ in range(reader.header[1]):
        start, end, is_code, length = reader.take(_LIBMAP_ENTRY)
        name = os.fsdecode(reader.take_bytes(length).partition(b"\0")[0])
        mappings.append(Mapping(start, end, bool(is_code), name))
    return mappings
