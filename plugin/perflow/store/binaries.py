"""Copies of the binaries that runs were sampled in, by build id, within a cap for each user."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from perflow.store import pending
from perflow.store.paths import UserFolder, create_exclusive, whole_file

# A claim this old was left by a collector that died.
_CLAIM_SECONDS = 600
_KEPT_AT_LEAST_SECONDS = 24 * 3600
# Other nodes take room too, so the folder is measured again after this much.
_BYTES_BETWEEN_LOOKS = 16 << 20
_PIECE_BYTES = 2 << 20


def kept_path(folder: UserFolder, key: str) -> Path:
    return folder.binaries / key


def debug_key(key: str) -> str:
    return f"{key}.debug"


def has(folder: UserFolder, key: str, size: int) -> bool:
    """Stripping keeps a build id, so a smaller copy does not stand in for a larger binary."""
    path = kept_path(folder, key)
    try:
        status = path.stat()
    except FileNotFoundError:
        return False
    if status.st_mtime < time.time() - 3600:
        os.utime(path)  # the time of last use, which decides what makes room
    return status.st_size >= size


def _make_room(folder: UserFolder, needed: int, cap: int) -> int:
    """Returns the room that there is then.

    Published runs have their names, so only the binaries of newer runs have to stay.
    """
    files = []
    for path in (*folder.binaries.glob("[!.]*"), *folder.symbols.glob("[!.]*")):
        with suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in files) + needed - cap
    oldest_waiting = min([time.time(), *(when for when, _, _ in pending.markers(folder)[:1])])
    spare = sorted(file for file in files if file[0] < oldest_waiting - _KEPT_AT_LEAST_SECONDS)
    if excess > sum(size for _, size, _ in spare):
        return needed - excess
    for _, size, path in spare:
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size
    return needed - excess


def _copy_past_cache(source: BinaryIO, copy: BinaryIO) -> None:
    """Little of a copy is ever read, so it should not push a job's files out of the page cache.

    POSIX_FADV_DONTNEED starts writing each piece to the disk, and frees those that are there.
    """
    while piece := source.read(_PIECE_BYTES):
        copy.write(piece)
        os.posix_fadvise(copy.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Shelf:
    """Where one collector's threads put their copies."""

    def __init__(self, folder: UserFolder, cap: int) -> None:
        self.folder, self._cap = folder, cap
        self._room, self._copying = 0, 0
        self._lock = threading.Lock()

    @contextmanager
    def _room_for(self, size: int) -> Iterator[bool]:
        with self._lock:
            if size > self._room:
                room = _make_room(self.folder, size, self._cap - self._copying)
                self._room = min(room, size + _BYTES_BETWEEN_LOOKS)
            taken = size if size <= self._room else 0
            self._room -= taken
            self._copying += taken
        try:
            yield taken == size
        finally:
            with self._lock:
                self._copying -= taken

    def keep(self, key: str, source: BinaryIO) -> None:
        """Copy `source`, unless another node is doing so or there is no room."""
        size = source.seek(0, os.SEEK_END)
        claim = self.folder.binaries / f".{key}.claim"
        with suppress(FileNotFoundError):
            if claim.stat().st_mtime < time.time() - _CLAIM_SECONDS:
                claim.unlink()
        try:
            create_exclusive(claim).close()
        except FileExistsError:
            return
        try:
            if not has(self.folder, key, size):
                self._copy(key, source, size)
        finally:
            claim.unlink(missing_ok=True)

    def _copy(self, key: str, source: BinaryIO, size: int) -> None:
        with self._room_for(size) as fits:
            if fits:
                source.seek(0)
                with whole_file(kept_path(self.folder, key)) as copy:
                    _copy_past_cache(source, copy)
