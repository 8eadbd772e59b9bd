"""The bounds of functions and their exception handlers, from the tables that stripping leaves."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.errors import DamagedFileError
from perflow.instrument.binary import ElfImage, ElfSection

# DWARF's encodings of a pointer: its size, and whether it is signed.
_FIXED = {0: (8, False), 2: (2, False), 3: (4, False), 4: (8, False)}
_FIXED |= {10: (2, True), 11: (4, True), 12: (8, True)}
_ULEB, _SLEB, _PC_RELATIVE, _OMITTED = 1, 9, 0x10, 0xFF
# A nop, and the four ways to advance.
_LEAVES_STATE = {0, 2, 3, 4, *range(0x40, 0x80)}


@dataclass(frozen=True)
class UnwindEntry:
    start: int
    end: int
    # False for a part that was split off a function, and starts with that function's frame.
    starts_bare: bool = True
    landing_pads: tuple[int, ...] = ()


class Reader:
    """Raises IndexError past the end, and ValueError for what no compiler writes."""

    def __init__(self, section: ElfSection, offset: int) -> None:
        self._section, self.offset = section, offset

    def number(self, size: int, *, signed: bool = False) -> int:
        raw = self._section.content[self.offset : self.offset + size]
        if self.offset < 0 or len(raw) < size:
            raise IndexError("a record runs past its section")
        self.offset += size
        return int.from_bytes(raw, "little", signed=signed)

    def leb(self, *, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.number(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise ValueError("a number is too long")

    def pointer(self, encoding: int) -> int:
        place, form = self._section.address + self.offset, encoding & 0x0F
        if encoding & 0x70 > _PC_RELATIVE or form not in (_ULEB, _SLEB, *_FIXED):
            raise ValueError(f"a pointer has the unknown encoding {encoding:#x}")
        if form in _FIXED:
            value = self.number(_FIXED[form][0], signed=_FIXED[form][1])
        else:
            value = self.leb(signed=form == _SLEB)
        return value + place if value and encoding & _PC_RELATIVE else value


@dataclass(frozen=True)
class _Shared:
    """What a CIE says of its entries."""

    has_extra: bool
    address_encoding: int
    handlers_encoding: int


def _read_shared(reader: Reader) -> _Shared:
    version = reader.number(1)
    letters = bytes(iter(lambda: reader.number(1), 0))
    reader.offset += 2 * (version >= 4)
    reader.leb(), reader.leb(), reader.number(1) if version == 1 else reader.leb()
    encodings = {"R": 0, "L": _OMITTED}
    for letter in letters.decode("ascii"):
        if letter == "z":
            reader.leb()
        elif letter == "P":
            reader.pointer(reader.number(1))
        elif letter in encodings:
            encodings[letter] = reader.number(1)
    return _Shared(letters.startswith(b"z"), encodings["R"], encodings["L"])


def _landing_pads(binary: ElfImage, table: int, start: int) -> Iterator[int]:
    section = next((s for s in binary.sections.values() if s.address <= table < s.end), None)
    if not section:
        raise ValueError("a table of handlers is in no section")
    reader = Reader(section, table - section.address)
    if (encoding := reader.number(1)) != _OMITTED:
        start = reader.pointer(encoding)
    if reader.number(1) != _OMITTED:
        reader.leb()
    encoding, end = reader.number(1), reader.leb() + reader.offset
    while reader.offset < end:
        _, _, pad = (reader.pointer(encoding) for _ in range(3))
        reader.leb()
        if pad:
            yield start + pad


def _read_entry(binary: ElfImage, reader: Reader, shared: _Shared, end: int) -> UnwindEntry:
    start = reader.pointer(shared.address_encoding)
    length = reader.pointer(shared.address_encoding & 0x0F)
    table = 0
    if shared.has_extra:
        rules = reader.leb() + reader.offset
        if shared.handlers_encoding != _OMITTED:
            table = reader.pointer(shared.handlers_encoding)
        reader.offset = rules
    starts_bare = reader.offset >= end or reader.number(1) in _LEAVES_STATE
    pads = tuple(_landing_pads(binary, table, start)) if table else ()
    return UnwindEntry(start, start + length, starts_bare, pads)


def read_frames(binary: ElfImage) -> list[UnwindEntry]:
    if not (section := binary.sections.get(".eh_frame")):
        return []
    shared: dict[int, _Shared] = {}
    frames, offset = [], 0
    try:
        while offset + 8 <= len(section.content):
            reader = Reader(section, offset)
            end = reader.number(4) + reader.offset
            if end > reader.offset:
                if back := reader.number(4):
                    frames.append(_read_entry(binary, reader, shared[offset + 4 - back], end))
                else:
                    shared[offset] = _read_shared(reader)
            offset = end
        if offset > len(section.content):
            raise IndexError("a record runs past its section")
    except (LookupError, ValueError) as error:
        reason = "an entry has no CIE" if isinstance(error, KeyError) else error
        raise DamagedFileError(
            f"{binary.path} has damaged unwind tables ({reason}). Build or copy it again."
        ) from None
    return frames
