"""The commit log: numbered entries that say which table files make up a user's runs.

An entry lists what it adds and removes, and all files that are live after it. So a reader needs
only the newest, and that has a copy in another folder. Compaction keeps the list short.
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
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from perflow.errors import DamagedFileError
from perflow.store.paths import UserFolder, make_folder, whole_file
from perflow.store.schema import FORMAT_VERSION, check_version

logger = logging.getLogger(__name__)

# Covers a small file whole, and a large one's footer.
TAIL_BYTES = 1 << 20
_LONGEST_ENTRY_BYTES = 64 << 20
# For as long as this, a connection can go on reading the version that it opened.
_REPLACED_FILES_STAY_S = 24 * 3600


class TableFile(NamedTuple):
    """`name` is SEGMENT/TABLE.*.parquet. All of one run's rows are in one segment."""

    name: str
    bytes: int
    tail_crc32: int
    # A file that has this one also has a checksum for each page, and its credentials are masked.
    crc32: int | None = None
    # The file was whole while its ctime was this or less.
    whole_until_ns: int = 0

    @property
    def segment(self) -> str:
        return self.name.partition("/")[0]

    @property
    def table(self) -> str:
        return self.name.partition("/")[2].partition(".")[0]


@dataclass(frozen=True)
class LogVersion:
    """If `damaged`, the newest entry is lost, and the files are those of an earlier one or none."""

    version: int
    files: tuple[TableFile, ...]
    damaged: bool = False
    read_at: float = field(default_factory=time.time, compare=False)
    is_from_copy: bool = field(default=False, compare=False)

    @property
    def is_expired(self) -> bool:
        """Whether the entry after it may have come and gone, as it can for a suspended process."""
        return time.time() - self.read_at > _REPLACED_FILES_STAY_S / 2


def open_own(folder: UserFolder, path: Path | str) -> BinaryIO:
    """Staff read everyone's files, so a link could pass off another's, and a pipe could hang."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_uid != folder.owner():
        os.close(descriptor)
        raise FileNotFoundError(errno.ENOENT, "it is not a file of the folder's owner", str(path))
    return open(descriptor, "rb")


def crc32_from(file: BinaryIO, offset: int) -> int:
    file.seek(max(0, offset))
    crc = 0
    while block := file.read(TAIL_BYTES):
        crc = zlib.crc32(block, crc)
    return crc


def describe(folder: UserFolder, name: str) -> TableFile:
    """For a file that has just been written."""
    with open_own(folder, f"{folder.tables}/{name}") as file:
        status = os.fstat(file.fileno())
        tail_crc32 = crc32_from(file, status.st_size - TAIL_BYTES)
        return TableFile(name, status.st_size, tail_crc32, crc32_from(file, 0), status.st_ctime_ns)


def _entry_name(version: int) -> str:
    return f"{version:010}.json"


def _versions(entries: Path) -> list[int]:
    """The newest first."""
    try:
        stems = [name.removesuffix(".json") for name in os.listdir(entries)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted((int(stem) for stem in stems if stem.isdecimal()), reverse=True)


def _live_files(folder: UserFolder, path: Path) -> tuple[TableFile, ...] | None:
    """None if the entry is damaged."""
    with suppress(
        FileNotFoundError,
        NotADirectoryError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
        DamagedFileError,
    ):
        with open_own(folder, path) as file:
            entry = json.loads(file.read(_LONGEST_ENTRY_BYTES))
            written_ns = os.fstat(file.fileno()).st_mtime_ns
        check_version(entry["format"], path)
        files = tuple(
            TableFile(
                f["name"],
                f["bytes"] + 0,
                f["tail_crc32"],
                f.get("crc32"),
                f.get("whole_until_ns", written_ns) + 0,
            )
            for f in entry["files"]
        )
        if all(f.name.count("/") == 1 and not f.name.startswith((".", "/")) for f in files):
            return files
    return None


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _has_begun(folder: UserFolder) -> bool:
    """A first commit makes both of the log's folders before it writes any table."""
    return folder.log.is_dir() and folder.log_copy.is_dir()


def begin(folder: UserFolder) -> None:
    make_folder(folder.log)
    make_folder(folder.log_copy)


def newest_version(folder: UserFolder) -> int:
    """Without reading its entry. It moves with every change to the folder's runs."""
    return max((*_versions(folder.log_copy)[:1], *_versions(folder.log)[:1]), default=0)


def read(folder: UserFolder) -> LogVersion:
    versions = sorted({*_versions(folder.log), *_versions(folder.log_copy)}, reverse=True)
    restores = f"The next perflow command of {folder.path.name}'s restores"
    for version in versions:
        path, is_stale = folder.log / _entry_name(version), version != versions[0]
        # Twice, since an entry that BeeGFS has made a symbolic link is being replaced.
        for source in (path, path, folder.log_copy / path.name):
            if (files := _live_files(folder, source)) is not None:
                if source != path:
                    _warn_once(f"{path} is missing or damaged, so its copy is read. {restores} it.")
                return LogVersion(versions[0], files, is_stale, is_from_copy=source != path)
        _warn_once(f"{path} is damaged, so some runs may be left out. {restores} them.")
    if not versions and any(folder.tables.glob("*/*.parquet")) and not _has_begun(folder):
        _warn_once(f"{folder.log} is lost, so its runs are left out. {restores} them.")
        return LogVersion(0, (), damaged=True)
    return LogVersion(max(versions, default=0), (), damaged=bool(versions))


def listed_names(folder: UserFolder) -> set[str]:
    """Of the files that any entry has."""
    entries = (_live_files(folder, folder.log / _entry_name(v)) for v in _versions(folder.log))
    return {file.name for files in entries for file in files or ()}


def commit(
    folder: UserFolder, base: LogVersion, added: list[TableFile], removed: Iterable[TableFile]
) -> bool:
    """Add the entry after `base`. False if someone else was first: read again, and retry."""
    if base.is_expired:
        return False
    gone = {file.name for file in removed}
    live = [*(file for file in base.files if file.name not in gone), *added]
    entry = {
        "format": FORMAT_VERSION,
        "added": [file.name for file in added],
        "removed": sorted(gone),
        "files": [file._asdict() for file in live],
    }
    name, content = _entry_name(base.version + 1), json.dumps(entry).encode()
    try:
        with whole_file(folder.log / name, exclusive=True) as file:
            file.write(content)
    except FileExistsError:
        return False
    with suppress(OSError):  # the commit stands without its copy
        with whole_file(folder.log_copy / name) as file:
            file.write(content)
        for older in _versions(folder.log_copy)[1:]:
            (folder.log_copy / _entry_name(older)).unlink(missing_ok=True)
    return True


def remove_replaced(folder: UserFolder) -> None:
    """Delete the entries and table files that have been out of date for a day."""
    cutoff = time.time() - _REPLACED_FILES_STAY_S
    newest = read(folder)
    if newest.damaged:
        return  # any file may be needed to restore it
    paths = [folder.log / _entry_name(version) for version in _versions(folder.log)]
    needed = {folder.tables / file.name for file in newest.files}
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
