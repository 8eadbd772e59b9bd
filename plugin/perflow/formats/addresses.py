"""Turns a .libmap's addresses in memory into addresses in its files."""

import bisect
import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from perflow.collect.binaries import VDSO, Binary
from perflow.collect.process_images import without_deleted
from perflow.errors import DamagedFileError
from perflow.formats.pflw import Mapping
from perflow.symbols.elf import Elf, Segment

logger = logging.getLogger(__name__)

_PAGE = 4096
# A .libmap's time may be rounded down to a second.
_TIME_SLACK_NS = 2 * 10**9


@dataclass(frozen=True)
class _Region:
    start: int
    end: int
    bias: int
    binary: Binary


@cache
def _inspect(path: str) -> tuple[str | None, list[Segment], int] | None:
    with suppress(OSError, DamagedFileError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                elf = Elf(file, path)
                return elf.build_id, elf.segments, os.fstat(file.fileno()).st_mtime_ns
    return None


@cache
def _warn_rebuilt(path: str) -> None:
    logger.warning("%s is newer than the profile, so its addresses are left unnamed.", path)


def _bias(mapping: Mapping, segments: list[Segment]) -> int:
    """The format has no file offsets. A mapping is the file's code, or runs from its start."""
    code = next((segment for segment in segments if segment.is_code), segments[0])
    first, code_start = segments[0].address // _PAGE * _PAGE, code.address // _PAGE * _PAGE
    code_end = code.address + code.size
    length = mapping.end - mapping.start
    is_code_alone = length == (code_end + _PAGE - 1) // _PAGE * _PAGE - code_start
    from_start = not is_code_alone and length >= code_end - first
    return mapping.start - (first if from_start else code_start)


def _region(mapping: Mapping, written_ns: int | None) -> _Region:
    path = without_deleted(mapping.path)
    found = _inspect(path) if path == mapping.path and path != VDSO else None
    if found and written_ns and found[2] > written_ns + _TIME_SLACK_NS:
        _warn_rebuilt(path)
        found = None
    if not found or not found[1]:
        return _Region(mapping.start, mapping.end, mapping.start, Binary(path, None))
    build_id, segments, changed_ns = found
    binary = Binary(path, build_id, None if build_id else changed_ns)
    return _Region(mapping.start, mapping.end, _bias(mapping, segments), binary)


class AddressSpace:
    def __init__(self, mappings: list[Mapping], written_ns: int | None) -> None:
        code = [mapping for mapping in mappings if mapping.is_code and mapping.path]
        self._regions = sorted(
            (_region(m, written_ns) for m in code), key=lambda region: region.start
        )
        self._starts = [region.start for region in self._regions]
        self.binaries = [region.binary for region in self._regions]

    def locate(self, address: int) -> tuple[Binary | None, int]:
        position = bisect.bisect_right(self._starts, address) - 1
        if position < 0 or address >= self._regions[position].end:
            return None, address
        return self._regions[position].binary, address - self._regions[position].bias
