"""Merges segments, so that a user's files grow with the logarithm of their runs."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable

from perflow.store import log
from perflow.store.log import TableFile
from perflow.store.paths import UserFolder
from perflow.store.segments import Change, commit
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


def _mergeable(folder: UserFolder, files: Iterable[TableFile], *, quick: bool) -> list[TableFile]:
    fewest, largest = (_QUICK_SEGMENTS, _QUICK_BYTES) if quick else (2, math.inf)
    by_name = defaultdict(list)
    for file in files:
        by_name[file.segment].append(file)
    segments = sorted((each for each in by_name.values() if _size(each) <= largest), key=_size)
    while len(chosen := segments[: how_many_to_merge([*map(_size, segments)])]) >= fewest:
        # A damaged segment stays as it is, so that every query goes on naming it.
        damaged = [each for each in chosen if not all(log.is_intact(folder, f) for f in each)]
        if not damaged:
            return [file for each in chosen for file in each]
        segments = [each for each in segments if each not in damaged]
    return []


def can_compact(folder: UserFolder, *, quick: bool = False) -> bool:
    return bool(_mergeable(folder, log.read(folder).files, quick=quick))


def compact(folder: UserFolder, *, quick: bool = False) -> None:
    def prepare(change: Change) -> None:
        change.removed = _mergeable(folder, change.base.files, quick=quick)
        segment = os.urandom(8).hex()
        for table in dict.fromkeys(file.table for file in change.removed):
            paths = [folder.tables / file.name for file in change.removed if file.table == table]
            change.write(segment, table, (batch for path in paths for batch in read_table(path)))

    if can_compact(folder, quick=quick):
        while commit(folder, prepare, only_moves=True):
            pass
        log.remove_replaced(folder)
