"""The commit log: numbered entries that say which table files make up a user's runs."""

import json
import logging
import os
import time
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from perflow.errors import DamagedFileError
from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION, check_version

logger = logging.getLogger(__name__)

# Every so many entries, one also lists all live files, so that a reader starts from there.
_CHECKPOINT_EVERY = 16
# Covers a small file whole, and a large one's footer.
_CHECKED_BYTES = 1 << 20


@dataclass(frozen=True)
class TableFile:
    """`name` is SEGMENT/TABLE.parquet. All of one run's rows are in one segment."""

    name: str
    bytes: int
    tail_crc32: int

    @property
    def segment(self) -> str:
        return self.name.partition("/")[0]

    @property
    def table(self) -> str:
        return PurePosixPath(self.name).name.partition(".")[0]


@dataclass(frozen=True)
class Snapshot:
    version: int
    files: tuple[TableFile, ...]


def describe(folder: UserFolder, name: str) -> TableFile:
    with open(folder.tables / name, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - _CHECKED_BYTES))
        return TableFile(name, size, zlib.crc32(file.read()))


def is_intact(folder: UserFolder, file: TableFile) -> bool:
    try:
        return describe(folder, file.name) == file
    except OSError:
        return False


def _entry_path(folder: UserFolder, version: int) -> Path:
    return folder.log / f"{version:010}.json"


def _listed(entries: Any) -> list[TableFile]:
    files = [TableFile(entry["name"], entry["bytes"], entry["tail_crc32"]) for entry in entries]
    if any(file.name.count("/") != 1 or file.name.startswith((".", "/")) for file in files):
        raise ValueError("a file outside the tables")
    return files


def _read_entry(path: Path) -> tuple[list[TableFile], set[str], bool]:
    """The files that it adds and removes, and whether the first are all that there are."""
    try:
        entry = json.loads(path.read_bytes())
        check_version(entry["format"], path)
        if "files" in entry:
            return _listed(entry["files"]), set(), True
        return _listed(entry["added"]), set(entry["removed"]), False
    except (OSError, ValueError, KeyError, TypeError, AttributeError, DamagedFileError):
        logger.warning(
            "%s is damaged, so its runs are left out. `perflow process --again all` restores them.",
            path,
        )
        return [], set(), False


def read(folder: UserFolder) -> Snapshot:
    try:
        names = os.listdir(folder.log)
    except FileNotFoundError:
        names = []
    stems = [name.removesuffix(".json") for name in names]
    newest = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    files: list[TableFile] = []
    removed: set[str] = set()
    for version in range(newest, 0, -1):
        added, dropped, is_checkpoint = _read_entry(_entry_path(folder, version))
        files += [file for file in reversed(added) if file.name not in removed]
        removed |= dropped
        if is_checkpoint:
            break
    return Snapshot(newest, tuple(reversed(files)))


def commit(
    folder: UserFolder, base: Snapshot, added: list[TableFile], removed: Iterable[TableFile]
) -> bool:
    """Add the entry after `base`. False if someone else was first: read again, and retry."""
    gone = {file.name for file in removed}
    version = base.version + 1
    entry = {
        "format": FORMAT_VERSION,
        "time": round(time.time()),
        "added": [asdict(file) for file in added],
        "removed": sorted(gone),
    }
    if version % _CHECKPOINT_EVERY == 0:
        entry["files"] = [asdict(file) for file in (*base.files, *added) if file.name not in gone]
    try:
        with whole_file(_entry_path(folder, version), exclusive=True) as file:
            file.write(json.dumps(entry).encode())
    except FileExistsError:
        return False
    return True
