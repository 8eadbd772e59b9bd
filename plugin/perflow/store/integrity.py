"""Finds damage in table files, without reading the large ones whole.

A file's last MiB is checked each time, and so is its ctime, which any write, copy or chmod moves.
Only a file whose ctime has moved is read whole. What a disk loses by itself leaves the ctime alone:
the workflow looks for that each week, and so does a command whose query has failed.
"""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from perflow.store import log
from perflow.store.log import TAIL_BYTES, TableFile
from perflow.store.paths import UserFolder

_reads_all_whole = False


@dataclass(frozen=True)
class Condition:
    is_whole: bool
    # Of a damaged file: the row groups that still pass their checksums, each with its rows.
    sound_groups: dict[int, range] = field(default_factory=dict)
    # Of one that was read whole and found so: the ctime that it had.
    verified_at_ns: int | None = None


@contextmanager
def reading_all_whole() -> Iterator[None]:
    global _reads_all_whole
    _reads_all_whole = True
    try:
        yield
    finally:
        _reads_all_whole = False


def readable_groups(raw: BinaryIO) -> tuple[dict[int, range], bool]:
    """The row groups that can be decoded, and whether those are all."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    failures = pa.ArrowException, OSError, ValueError
    groups, start = {}, 0
    try:
        file = pq.ParquetFile(raw, page_checksum_verification=True)
    except failures:
        return {}, False
    for group in range(file.num_row_groups):
        rows = range(start, start := start + file.metadata.row_group(group).num_rows)
        with suppress(*failures):
            table = file.read_row_group(group, use_threads=False)
            table.validate(full=True)
            if len(table) == len(rows):
                groups[group] = rows
    return groups, len(groups) == file.num_row_groups


def _examine(raw: BinaryIO, file: TableFile, *, whole: bool) -> Condition:
    status = os.fstat(raw.fileno())
    if status.st_size != file.bytes:
        return Condition(False)
    has_its_tail = log.crc32_from(raw, file.bytes - TAIL_BYTES) == file.tail_crc32
    is_untouched = status.st_ctime_ns <= file.whole_until_ns and not whole
    if has_its_tail and (file.bytes <= TAIL_BYTES or is_untouched):
        return Condition(True)
    if file.crc32 is None:  # there is only the decoder to notice damage, so no part is trusted
        is_whole = has_its_tail and readable_groups(raw)[1]
        return Condition(is_whole, verified_at_ns=status.st_ctime_ns if is_whole else None)
    if log.crc32_from(raw, 0) == file.crc32:
        return Condition(True, verified_at_ns=status.st_ctime_ns)
    groups, are_all = readable_groups(raw)
    # If every page is sound, the damage is in what describes them, and could be anywhere.
    return Condition(False, {} if are_all else groups)


def examine(folder: UserFolder, file: TableFile, *, whole: bool = False) -> Condition:
    """With `whole`, the file is read to its end whatever its ctime."""
    try:
        with log.open_own(folder, f"{folder.tables}/{file.name}") as raw:
            return _examine(raw, file, whole=whole or _reads_all_whole)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return Condition(False)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return Condition(False)


def record(folder: UserFolder, findings: Iterable[tuple[TableFile, Condition]]) -> None:
    """Put in the caller's own log what reading files whole has shown, for later readers.

    They are then spared reading a sound one again, and do not trust a damaged one by its ctime.
    """
    stamps = {
        file: condition.verified_at_ns or 0
        for file, condition in findings
        if file.bytes > TAIL_BYTES and (condition.verified_at_ns or not condition.is_whole)
    }
    stamps = {file: stamp for file, stamp in stamps.items() if stamp != file.whole_until_ns}
    while stamps and not (base := log.read(folder)).damaged:
        old = [file for file in base.files if file in stamps]
        new = [file._replace(whole_until_ns=stamps[file]) for file in old]
        if not old or log.commit(folder, base, new, old):
            return
