"""Merges segments, so that a user's files grow with the logarithm of their runs."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable

from perflow.store import integrity, log
from perflow.store.changes import TableChange, commit, masked
from perflow.store.log import TableFile
from perflow.store.paths import UserFolder
from perflow.store.tablefile import read_table

# A segment stays alone while it has this many times the bytes of all smaller ones together.
_RATIO = 3
_SMALL_BYTES = 256 * 1024
# Where someone is waiting: only when there are several, and none that is large.
_QUICK_SEGMENTS, _QUICK_BYTES = 4, 4 << 20


def how_many_to_merge(sizes: list[int]) -> int:
    """Of segments with these sizes, from the smallest up."""
    smaller = itertools.accumulate(sizes, initial=0)
    fits = [
        size <= max(_SMALL_BYTES, _RATIO * below)
        for size, below in zip(sizes, smaller, strict=False)
    ]
    return max((place + 1 for place, does in enumerate(fits) if does), default=0)


def _size(segment: list[TableFile]) -> int:
    return sum(file.bytes for file in segment)


def _mergeable(
    folder: UserFolder, files: Iterable[TableFile], *, quick: bool, reads_whole: bool = False
) -> list[TableFile]:
    fewest, largest = (_QUICK_SEGMENTS, _QUICK_BYTES) if quick else (2, math.inf)
    by_name = defaultdict(list)
    for file in files:
        by_name[file.segment].append(file)
    segments = sorted((each for each in by_name.values() if _size(each) <= largest), key=_size)
    while len(chosen := segments[: how_many_to_merge([*map(_size, segments)])]) >= fewest:
        # A damaged segment stays as it is, so that every query goes on naming it.
        damaged = [
            each
            for each in chosen
            if not all(integrity.examine(folder, file, whole=reads_whole).is_whole for file in each)
        ]
        if not damaged:
            return [file for each in chosen for file in each]
        segments = [each for each in segments if each not in damaged]
    return []


def _older_files(folder: UserFolder, files: Iterable[TableFile]) -> list[TableFile]:
    """Those without checksums for their pages, which may also hold credentials."""
    return [f for f in files if f.crc32 is None and integrity.examine(folder, f).is_whole]


def can_compact(folder: UserFolder, *, quick: bool = False) -> bool:
    files = log.read(folder).files
    return bool(
        _mergeable(folder, files, quick=quick) or (not quick and _older_files(folder, files))
    )


def compact(folder: UserFolder, *, quick: bool = False) -> None:
    def merge(change: TableChange) -> None:
        change.removed = _mergeable(folder, change.base.files, quick=quick, reads_whole=True)
        segment = os.urandom(8).hex()
        for table in dict.fromkeys(file.table for file in change.removed):
            files = [file for file in change.removed if file.table == table]
            batches = (b for f in files for b in masked(f, read_table(folder.tables / f.name)))
            change.write(segment, table, batches, (folder.tables / f.name for f in files))

    def renew(change: TableChange) -> None:
        for file in _older_files(folder, change.base.files):
            change.rewrite(file, lambda rows: rows)

    if can_compact(folder, quick=quick):
        while commit(folder, merge, only_moves=True):
            pass
        if not quick:
            commit(folder, renew, only_moves=True)
        log.remove_replaced(folder)
