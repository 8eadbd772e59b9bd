"""Reads DWARF that is partly in other files, as after dwz or -gsplit-dwarf, with elfutils' libdw.

symbolic, which reads all other DWARF, is faster and follows neither link.
"""

import bisect
import ctypes
import os
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_ssize_t, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cache
from typing import Any

# Of DWARF
_INLINED, _FUNCTION, _BLOCK = 0x1D, 0x2E, 0x0B
_CONTAINERS = (0x39, 0x1E, 0x02, 0x13)  # namespaces, Fortran's modules, classes and structs
_NAMES = (0x6E, 0x2007, 0x03)  # the mangled one, under its two codes; and the plain one
_DEEPEST = 200
_RESULTS = {
    "begin": c_void_p,
    "attr_integrate": c_void_p,
    "getsrc_die": c_void_p,
    "formstring": c_char_p,
    "linesrc": c_char_p,
    "ranges": c_ssize_t,
}


@dataclass(frozen=True)
class DebugFrame:
    """As a frame of symbolic's."""

    symbol: str
    full_path: str = ""
    line: int = 0


class _Entry(ctypes.Structure):
    """A Dwarf_Die. A Dwarf_Attribute fits in one too."""

    _fields_ = (("address", c_void_p), ("unit", c_void_p), ("rest", c_void_p * 2))


_Spans = list[tuple[int, int, _Entry]]


@cache
def _library() -> Any:
    try:
        library = ctypes.CDLL("libdw.so.1")
        library.dwarf_get_units  # noqa: B018 (it came with elfutils 0.171)
    except (OSError, AttributeError):
        return None
    for name, result in _RESULTS.items():
        getattr(library, f"dwarf_{name}").restype = result
    return library


def is_installed() -> bool:
    return _library() is not None


class LinkedDwarf:
    """The caller keeps `descriptor` open until `close`. Links start from its file's folder."""

    def __init__(self, descriptor: int) -> None:
        self._dw = _library()
        self._file = c_void_p(self._dw.dwarf_begin(descriptor, 0))
        self._inside: dict[int, _Spans] = {}
        self._split: dict[int, _Entry] = {}  # by a skeleton's address, its unit in a .dwo file
        self._units = self._spans(self._read_units())

    def close(self) -> None:
        self._dw.dwarf_end(self._file)

    def _read_units(self) -> Iterator[_Entry]:
        unit = c_void_p()
        while self._file:
            entry, split = _Entry(), _Entry()
            if self._dw.dwarf_get_units(
                self._file, unit, byref(unit), None, None, byref(entry), byref(split)
            ):
                return
            self._split[entry.address] = split if split.address else entry
            yield entry

    def _spans(self, entries: Iterator[_Entry]) -> _Spans:
        spans, base, start, end = [], c_uint64(), c_uint64(), c_uint64()
        for entry in entries:
            place = 0
            while (
                place := self._dw.dwarf_ranges(
                    byref(entry), c_ssize_t(place), byref(base), byref(start), byref(end)
                )
            ) > 0:
                spans += [(start.value, end.value, entry)] if start.value < end.value else []
        return sorted(spans, key=lambda span: span[0])

    def _scopes_in(self, parent: _Entry, depth: int = 0) -> Iterator[_Entry]:
        child = _Entry()
        has_ended = self._dw.dwarf_child(byref(parent), byref(child))
        while not has_ended and depth < _DEEPEST:
            tag = self._dw.dwarf_tag(byref(child))
            if tag in (_INLINED, _FUNCTION):
                yield child
            elif tag == _BLOCK or tag in _CONTAINERS:
                yield from self._scopes_in(child, depth + 1)
            previous, child = child, _Entry()
            has_ended = self._dw.dwarf_siblingof(byref(previous), byref(child))

    @staticmethod
    def _holder(spans: _Spans, address: int) -> _Entry | None:
        place = bisect.bisect_right(spans, address, key=lambda span: span[0])
        return spans[place - 1][2] if place and address < spans[place - 1][1] else None

    def _name(self, entry: _Entry) -> str:
        room = _Entry()
        for kind in _NAMES:
            found = c_void_p(self._dw.dwarf_attr_integrate(byref(entry), kind, byref(room)))
            if found and (name := self._dw.dwarf_formstring(found)):
                return str(name.decode(errors="replace"))
        return ""

    def frames(self, address: int) -> list[DebugFrame]:
        """Outermost first. Only the last has a line."""
        if not (unit := self._holder(self._units, address)):
            return []
        names: list[str] = []
        scope: _Entry | None = self._split[unit.address]
        while scope and len(names) < _DEEPEST:
            if scope.address not in self._inside:
                self._inside[scope.address] = self._spans(self._scopes_in(scope))
            if scope := self._holder(self._inside[scope.address], address):
                names.append(self._name(scope))
        row, line = c_void_p(self._dw.dwarf_getsrc_die(byref(unit), c_uint64(address))), c_int()
        file = os.fsdecode(self._dw.dwarf_linesrc(row, None, None) or b"")
        self._dw.dwarf_lineno(row, byref(line))
        return [*map(DebugFrame, names[:-1]), DebugFrame("".join(names[-1:]), file, line.value)]
