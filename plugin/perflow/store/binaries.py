"""Copies of the binaries that runs were sampled in, by build id, within a cap for each user."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from perflow.store import pending
from perflow.store.paths import UserFolder, create_exclusive, whole_file

# A claim this old was left by a collector that died.
_CLAIM_SECONDS = 600
_KEPT_AT_LEAST_SECONDS = 24 * 3600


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


def _make_room(folder: UserFolder, needed: int, cap: int) -> bool:
    """Published runs have their names, so only the binaries of newer runs have to stay."""
    files = []
    for path in (*folder.binaries.glob("[!.]*"), *folder.symbols.glob("[!.]*")):
        with suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in files) + needed - cap
    oldest_waiting = min([time.time(), *(when for when, _, _ in pending.markers(folder)[:1])])
    spare = sorted(file for file in files if file[0] < oldest_waiting - _KEPT_AT_LEAST_SECONDS)
    if excess > sum(size for _, size, _ in spare):
        return False
    for _, size, path in spare:
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size
    return True


def keep(folder: UserFolder, key: str, source: BinaryIO, cap: int) -> None:
    """Copy `source`, unless another node is doing so or there is no room."""
    size = source.seek(0, os.SEEK_END)
    claim = folder.binaries / f".{key}.claim"
    with suppress(FileNotFoundError):
        if claim.stat().st_mtime < time.time() - _CLAIM_SECONDS:
            claim.unlink()
    try:
        create_exclusive(claim).close()
    except FileExistsError:
        return
    try:
        if not has(folder, key, size) and _make_room(folder, size, cap):
            source.seek(0)
            with whole_file(kept_path(folder, key)) as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
    finally:
        claim.unlink(missing_ok=True)
