"""The commit log: numbered entries that say which table files make up a user's runs.

An entry lists what it adds and removes, and all files that are live after it. So a reader needs
only the newest, and a damaged one costs one commit. Compaction keeps the list short.
"""

import errno
import json
import logging
import os
import stat
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from perflow.errors import DamagedFileError
from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION, check_version

logger = logging.getLogger(__name__)

# Covers a small file whole, and a large one's footer.
_CHECKED_BYTES = 1 << 20
_LONGEST_ENTRY_BYTES = 64 << 20
# For as long as this, a connection can go on reading the version that it opened.
_REPLACED_FILES_STAY_S = 24 * 3600


class TableFile(NamedTuple):
    """`name` is SEGMENT/TABLE.*.parquet. All of one run's rows are in one segment."""

    name: str
    bytes: int
    tail_crc32: int

    @property
    def segment(self) -> str:
        return self.name.partition("/")[0]

    @property
    def table(self) -> str:
        return self.name.partition("/")[2].partition(".")[0]


@dataclass(frozen=True)
class Snapshot:
    """If `damaged`, the newest entry cannot be read, and the files are those of an earlier one."""

    version: int
    files: tuple[TableFile, ...]
    damaged: bool = False
    read_at: float = field(default_factory=time.time, compare=False)

    @property
    def is_expired(self) -> bool:
        """Whether the entry after it may have come and gone, as it can for a suspended process."""
        return time.time() - self.read_at > _REPLACED_FILES_STAY_S / 2


def _open(folder: UserFolder, path: Path | str) -> BinaryIO:
    """Staff read everyone's files, so a link could pass off another's, and a pipe could hang."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_uid != folder.owner():
        os.close(descriptor)
        raise FileNotFoundError(errno.ENOENT, "it is not a file of the folder's owner", str(path))
    return open(descriptor, "rb")


def describe(folder: UserFolder, name: str) -> TableFile:
    with _open(folder, f"{folder.tables}/{name}") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - _CHECKED_BYTES))
        return TableFile(name, size, zlib.crc32(file.read()))


def is_intact(folder: UserFolder, file: TableFile) -> bool:
    try:
        return describe(folder, file.name) == file
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def _entry_path(folder: UserFolder, version: int) -> Path:
    return folder.log / f"{version:010}.json"


def _versions(folder: UserFolder) -> list[int]:
    """The newest first."""
    try:
        stems = [name.removesuffix(".json") for name in os.listdir(folder.log)]
    except FileNotFoundError:
        return []
    return sorted((int(stem) for stem in stems if stem.isdecimal()), reverse=True)


def _live_files(folder: UserFolder, path: Path) -> tuple[TableFile, ...] | None:
    """None if the entry is damaged."""
    with suppress(
        FileNotFoundError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
        DamagedFileError,
    ):
        with _open(folder, path) as file:
            entry = json.loads(file.read(_LONGEST_ENTRY_BYTES))
        check_version(entry["format"], path)
        files = tuple(TableFile(f["name"], f["bytes"], f["tail_crc32"]) for f in entry["files"])
        if all(f.name.count("/") == 1 and not f.name.startswith((".", "/")) for f in files):
            return files
    return None


def read(folder: UserFolder) -> Snapshot:
    versions = _versions(folder)
    for version in versions:
        path = _entry_path(folder, version)
        if (files := _live_files(folder, path)) is not None:
            return Snapshot(versions[0], files, damaged=version != versions[0])
        logger.warning(
            "%s is damaged, so its runs are left out. `perflow process --again all` restores them.",
            path,
        )
    return Snapshot(max(versions, default=0), (), damaged=bool(versions))


def commit(
    folder: UserFolder, base: Snapshot, added: list[TableFile], removed: Iterable[TableFile]
) -> bool:
    """Add the entry after `base`. False if someone else was first: read again, and retry."""
    if base.is_expired:
        return False
    gone = {file.name for file in removed}
    entry = {
        "format": FORMAT_VERSION,
        "added": [file.name for file in added],
        "removed": sorted(gone),
        "files": [file._asdict() for file in (*base.files, *added) if file.name not in gone],
    }
    try:
        with whole_file(_entry_path(folder, base.version + 1), exclusive=True) as file:
            file.write(json.dumps(entry).encode())
    except FileExistsError:
        return False
    return True


def remove_replaced(folder: UserFolder) -> None:
    """Delete the entries and table files that have been out of date for a day."""
    cutoff = time.time() - _REPLACED_FILES_STAY_S
    paths = [_entry_path(folder, version) for version in _versions(folder)]
    needed: set[Path] = set()
    with suppress(FileNotFoundError):  # another process is doing the same
        while paths:
            path = paths.pop(0)
            files = _live_files(folder, path)
            needed |= {folder.tables / file.name for file in files or ()}
            if files is not None and path.stat().st_mtime < cutoff:
                break
        else:
            return
        for old in paths:
            old.unlink()
        # A newer file that no entry lists may belong to a commit that is under way.
        for file in set(folder.tables.glob("*/*")) - needed:
            if file.stat().st_mtime < cutoff:
                file.unlink()
                with suppress(OSError):
                    file.parent.rmdir()
