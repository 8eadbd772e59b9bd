"""Reads one spool file. It may still be written to, be cut short, or be scribbled on by its job."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflow.errors import DamagedFileError, PerFlowError
from perflow.model.spool_layout import CONSTANTS, RECORDS
from perflow.tables.samples import MAX_EVENTS

Records = NDArray[Any]

ADDRESS_BITS = CONSTANTS["ADDRESS_BITS"]
_MAX_COLUMNS = 16
# A spool's counts are cut to this: it is far above any true one, and low enough to be summed.
LARGEST = 1 << 56
_MAX_RECORD_BYTES = 1 << 16
# The sizes that these records had before they gained fields, which then read as 0.
_SHORTER_BYTES = {RECORDS["event_record"]: 8, RECORDS["mpi_event"]: 48}
# The sections whose records are the struct of the same name.
_PLAIN_SECTIONS = [name for name in RECORDS if f"SECTION_{name.upper()}" in CONSTANTS]


@dataclass(frozen=True)
class Section:
    record_size: int
    offset: int
    count: int
    lost: int


@dataclass(frozen=True)
class CountedEvent:
    """`columns` has, for each term in turn, its counts on each PMU."""

    columns: slice
    weights: tuple[int, ...]
    pmus: int
    encoding: str | None


class Spool:
    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor
        self._size = os.fstat(descriptor).st_size
        self._sections = self._read_directory()
        self._strings = self.bytes_of("STRINGS")
        facts = self.records("PROCESS", RECORDS["process"])
        if not len(facts) or facts[0]["pid"] <= 0:
            raise self._damaged("it describes no process")
        self.facts: dict[str, Any] = dict(
            zip(facts.dtype.names or (), facts[0].item(), strict=True)
        )
        instants = [self.facts["epoch_ns"], self.facts["started_ns"], self.facts["seen_ns"]]
        if (
            not all(0 < instant < 1 << 62 for instant in instants)
            or not 0 < self.facts["hz"] < 1 << 20
            or not 0 <= self.facts["tick_ns"] < 1e4
        ):
            raise self._damaged("its facts make no sense")
        self.columns = 0
        self.events = self._read_events()
        # Refused now, a file is left out. Refused halfway through, it would fail its whole node.
        self._decode(self.section("MODULES"), RECORDS["module_record"], count=0)
        self._decode(self.section("STACKS"), RECORDS["stack_node"], count=0)
        next(self.samples(1), None)
        for name in _PLAIN_SECTIONS:
            self._decode(self.section(name.upper()), RECORDS[name], count=0)
        self.tick_s: float = self.facts["tick_ns"] / 1e9

    def _damaged(self, reason: str) -> DamagedFileError:
        return DamagedFileError(f"{self.path} is not a whole spool file: {reason}.")

    def _read_directory(self) -> dict[int, Section]:
        header_type, entry_type = RECORDS["spool_header"], RECORDS["section"]
        raw = os.pread(self._descriptor, header_type.itemsize, 0).ljust(header_type.itemsize, b"\0")
        magic, version, count, entry_size = np.frombuffer(raw, header_type)[0].item()
        if magic != CONSTANTS["SPOOL_MAGIC"]:
            raise self._damaged("it has no header")
        if CONSTANTS["SPOOL_VERSION"] < version < 256:
            raise PerFlowError(
                f"{self.path} has spool format {version}. Upgrade PerFlow to read it."
            )
        if version != CONSTANTS["SPOOL_VERSION"] or count > CONSTANTS["MAX_SECTIONS"]:
            raise self._damaged("its header makes no sense")
        directory = Section(entry_size, header_type.itemsize, count, 0)
        sections = {}
        for kind, size, offset, length, used, lost in self._decode(directory, entry_type).tolist():
            if 0 < size <= _MAX_RECORD_BYTES:
                present = max(0, min(used, length, self._size - offset)) // size
                cut_off = max(0, min(used, length) // size - present)
                sections[kind] = Section(size, offset, present, min(lost + cut_off, 1 << 40))
        return sections

    def _read_events(self) -> dict[str, CountedEvent | None]:
        """None stands for an event that the machine lacked."""
        events: dict[str, CountedEvent | None] = {}
        records = self.records("EVENTS", RECORDS["event_record"])[:MAX_EVENTS]
        for name, first, encoding, terms, pmus, weights in records.tolist():
            weights, pmus = tuple(weights[:terms].tolist()) or (1,), pmus or 1
            end = self.columns + len(weights) * pmus
            event = None
            if first == self.columns and end <= _MAX_COLUMNS:
                event = CountedEvent(slice(first, end), weights, pmus, self.text(encoding) or None)
                self.columns = end
            events[self.text(name) or "?"] = event
        return events

    def section(self, kind: str) -> Section:
        return self._sections.get(CONSTANTS[f"SECTION_{kind}"], Section(1, 0, 0, 0))

    def _read(self, section: Section, first: int, count: int) -> bytes:
        if count <= 0:
            return b""
        start = section.offset + first * section.record_size
        return os.pread(self._descriptor, count * section.record_size, start)

    def _decode(
        self, section: Section, record: np.dtype[Any], first: int = 0, count: int | None = None
    ) -> Records:
        size = section.record_size
        is_shorter = size == _SHORTER_BYTES.get(record)
        if section.count and not (is_shorter or record.itemsize <= size <= _MAX_RECORD_BYTES):
            raise self._damaged("a section's records have the wrong size")
        count = section.count - first if count is None else min(count, section.count - first)
        raw = self._read(section, first, count)
        whole = len(raw) // max(1, size)
        if is_shorter:
            rows = np.frombuffer(raw, np.uint8, whole * size).reshape(whole, size)
            return np.pad(rows, ((0, 0), (0, record.itemsize - size))).view(record)[:, 0]
        return np.ndarray(whole, record, raw, strides=size)

    def records(self, kind: str, record: np.dtype[Any]) -> Records:
        return self._decode(self.section(kind), record)

    def bytes_of(self, kind: str) -> bytes:
        return self._read(self.section(kind), 0, self.section(kind).count)

    def table(self, name: str) -> Records:
        return self.records(name.upper(), RECORDS[name])

    def stream(self, name: str, batch: int) -> Iterator[Records]:
        section = self.section(name.upper())
        for first in range(0, section.count, batch):
            yield self._decode(section, RECORDS[name], first, batch)

    def _with_counts(self, kind: str, record: np.dtype[Any], count: np.dtype[Any]) -> np.dtype[Any]:
        """The counts end a record, so fields that a later version adds come before them."""
        size = max(self.section(kind).record_size, record.itemsize + self.columns * count.itemsize)
        fields: Any = {name: field[:2] for name, field in (record.fields or {}).items()}
        fields["counts"] = (
            np.dtype((count, (self.columns,))),
            size - self.columns * count.itemsize,
        )
        extended: np.dtype[Any] = np.dtype(fields)
        return extended

    def threads(self) -> Records:
        record = self._with_counts("THREADS", RECORDS["thread_record"], RECORDS["count"])
        return self.records("THREADS", record)

    def samples(self, batch: int, newest: int | None = None) -> Iterator[Records]:
        """All that were claimed, or the `newest`. One whose status is 0 was never finished."""
        section = self.section("SAMPLES")
        record = self._with_counts("SAMPLES", RECORDS["sample"], np.dtype(np.uint64))
        for first in range(max(0, section.count - (newest or section.count)), section.count, batch):
            yield self._decode(section, record, first, batch)

    def text(self, offset: int) -> str | None:
        length = int.from_bytes(self._strings[offset : offset + 4], "little")
        if not offset or offset + 4 + length > len(self._strings):
            return None
        return os.fsdecode(self._strings[offset + 4 : offset + 4 + length]) or None

    def texts(self, offset: int) -> list[str]:
        text = self.text(offset)
        return text.removesuffix("\0").split("\0") if text else []

    def has_flag(self, name: str) -> bool:
        return bool(self.facts["flags"] & CONSTANTS[f"PROCESS_{name}"])

    def instant(self, ticks: int) -> int:
        since_ns = (ticks - self.facts["anchor_ticks"]) * self.facts["tick_ns"]
        return min(max(0, int(self.facts["anchor_ns"] + since_ns)), 1 << 62)

    def unix_ns(self, instant: int) -> int:
        return int(self.facts["epoch_ns"] + min(instant, 1 << 62))


def is_made_after(path: Path, unix_ns: int | None) -> bool:
    """By its name, which has its process's id and the time. False if either time is unknown."""
    name = re.fullmatch(r"\d+-([0-9a-f]+)", path.stem)
    return bool(name and unix_ns and int(name[1], 16) > unix_ns)


@contextmanager
def open_spool(path: Path) -> Iterator[Spool]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield Spool(path, descriptor)
    finally:
        os.close(descriptor)
