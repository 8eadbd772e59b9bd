"""Archives the binaries that symbolizing will need, since people rebuild after a run."""

import hashlib
import io
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

from perflow.collect.process_images import without_deleted
from perflow.collect.spool import Records
from perflow.errors import DamagedFileError
from perflow.store import binaries
from perflow.store.paths import UserFolder
from perflow.symbols.debug import linked_debug_file
from perflow.symbols.elf import Elf

VDSO = "[vdso]"
# The observer finds a binary this much later than the runtime does, at most.
_SEEN_LATER_NS = 2 * 10**9
_COPIES_AT_ONCE = 4  # most of a copy's time is spent waiting for the disk


@cache
def _content_key(path: str, changed_ns: int) -> str | None:
    with suppress(OSError), open(path, "rb") as file:
        return "sha256-" + hashlib.file_digest(file, "sha256").hexdigest()[:40]
    return None


@dataclass(frozen=True)
class Binary:
    path: str
    build_id: str | None
    # Without a build id: when the file last changed, if that was before the process loaded it.
    changed_ns: int | None = None
    copy: str | None = None  # the observer's, in the step's folder

    @classmethod
    def seen(cls, path: str, build_id: str | None, loaded_ns: int) -> "Binary":
        if not build_id:
            with suppress(OSError, ValueError):
                status = os.stat(path)
                if stat.S_ISREG(status.st_mode) and status.st_ctime_ns <= loaded_ns:
                    return cls(path, None, status.st_ctime_ns)
        return cls(path, build_id)

    @property
    def is_packaged(self) -> bool:
        """In the folders of the system's packages."""
        return self.path.startswith(("/usr/lib", "/usr/bin/", "/lib"))

    def key(self) -> str | None:
        """What the store keeps it under. None if the file that ran cannot be identified."""
        if self.build_id:
            return self.build_id
        if self.copy:
            return _content_key(self.copy, 0)
        return None if self.changed_ns is None else _content_key(self.path, self.changed_ns)


def build_id_of(record: Records) -> str | None:
    """Of a pf_module_record."""
    return str(record["build_id"][: record["build_id_length"]].tobytes().hex()) or None


class Copies:
    """The binaries that the observer copied while the step ran."""

    def __init__(self) -> None:
        self._found: dict[str, list[tuple[tuple[object, ...], int, str]]] = defaultdict(list)

    @staticmethod
    def _identity(record: Records) -> tuple[object, ...]:
        return build_id_of(record), *(int(record[key]) for key in ("code_start", "code_end", "end"))

    def add(self, path: str, record: Records, epoch_ns: int, copy: Path) -> None:
        found = self._identity(record), epoch_ns + int(record["found_ns"]), str(copy)
        self._found[without_deleted(path)].append(found)

    def binary(self, path: str, record: Records, epoch_ns: int) -> Binary:
        """For a pf_module_record of any spool. Of several builds, the one that was newest then."""
        found_ns, build_id = epoch_ns + min(int(record["found_ns"]), 1 << 62), build_id_of(record)
        path = without_deleted(path)
        copies = [
            (0 if build_id else abs(copied_ns - found_ns), copy)
            for identity, copied_ns, copy in self._found.get(path, [])
            if identity == self._identity(record)
            and (build_id or copied_ns <= found_ns + _SEEN_LATER_NS)
        ]
        if copies:
            return Binary(path, build_id, copy=min(copies, key=lambda each: each[0])[1])
        return Binary.seen(path, build_id, found_ns)


def _own_vdso() -> BinaryIO:
    """The collector runs on the job's kernel, so its own vDSO is the job's."""
    match = re.search(rb"^(\w+)-(\w+) .*\[vdso\]$", Path("/proc/self/maps").read_bytes(), re.M)
    start, end = (int(match[1], 16), int(match[2], 16)) if match else (0, 0)
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        return io.BytesIO(os.pread(memory.fileno(), end - start, start))


def _copy(shelf: binaries.Shelf, binary: Binary, key: str, source: BinaryIO) -> None:
    elf = Elf(source, binary.path)
    if elf.build_id != binary.build_id:
        return  # rebuilt while the job ran
    shelf.keep(key, source)
    # A debug file beside the binary is rebuilt with it. The system's are found again later.
    if debug := linked_debug_file(elf, Path(binary.path)):
        with open(debug, "rb") as file:
            shelf.keep(binaries.debug_key(key), file)


def _key_in(folder: UserFolder, binary: Binary) -> str | None:
    """Two builds that differ only in their functions' names have one build id."""
    key = binary.key()
    if not binary.build_id or binary.is_packaged:
        return key
    with suppress(OSError, ValueError, DamagedFileError):
        path = binary.copy or binary.path
        if os.stat(path).st_uid == os.geteuid() and os.path.isfile(path):
            with (
                open(path, "rb") as file,
                open(binaries.kept_path(folder, binary.build_id), "rb") as kept,
            ):
                own, other = Elf(file, path), Elf(kept, path).names_digest
                if own.build_id == key and own.names_digest and other not in (0, own.names_digest):
                    return f"{key}-{own.names_digest:08x}"
    return key


def _keep(shelf: binaries.Shelf, binary: Binary) -> str | None:
    """Returns its key. Only a build id can show that the file at its path is the one that ran."""
    key = _key_in(shelf.folder, binary)
    has_own = binary.build_id or not binary.copy
    for path in filter(None, (binary.path if has_own else None, binary.copy)):
        with suppress(OSError, ValueError, DamagedFileError):
            size = 1 if path == VDSO else os.stat(path).st_size
            if key and size and not binaries.has(shelf.folder, key, size):
                with _own_vdso() if path == VDSO else open(path, "rb") as source:
                    _copy(shelf, binary, key, source)
    return key


class BinaryArchiver:
    """Copies while its caller goes on. No failure stops a delivery: a run still has its samples."""

    def __init__(self, shelf: binaries.Shelf, pool: ThreadPoolExecutor) -> None:
        self.folder, self._shelf, self._pool = shelf.folder, shelf, pool
        self._offered: dict[Binary, Future[str | None]] = {}

    def offer(self, sampled: Iterable[Binary]) -> None:
        new = [binary for binary in dict.fromkeys(sampled) if binary not in self._offered]
        # The system's libraries are the least likely to change, so they are the last to get room.
        for binary in sorted(new, key=lambda binary: binary.is_packaged):
            self._offered[binary] = self._pool.submit(_keep, self._shelf, binary)

    def key_of(self, binary: Binary) -> str | None:
        """What the store keeps one under that was offered. It waits for the copy."""
        self.offer([binary])
        copying = self._offered[binary]
        return binary.key() if copying.exception() else copying.result()


@contextmanager
def archiving_binaries(folder: UserFolder, cap: int) -> Iterator[BinaryArchiver]:
    with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
        yield BinaryArchiver(binaries.Shelf(folder, cap), pool)
