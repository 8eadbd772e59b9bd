"""Keeps the spool files of `perflow run` from a command that deletes its TMPDIR.

A deleted file lives on while it is open, so each is opened as it appears. A process that finds the
folder gone uses a spare one, which is outside TMPDIR.
"""

import ctypes
import errno
import os
import resource
import select
import shutil
import signal
import struct
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from perflow.collect.step import SPARE_PREFIX

_IN_CREATE = 0x100
_EVENT = struct.Struct("iIII")  # its last field is the length of the name that follows
_SPARE_PLACES = ("/var/tmp", "/tmp", "/dev/shm")


def make_spare_folder() -> Path:
    tmpdir = Path(tempfile.gettempdir())
    for place in map(Path, _SPARE_PLACES):
        with suppress(OSError):
            if not place.is_relative_to(tmpdir):
                return Path(tempfile.mkdtemp(prefix=SPARE_PREFIX, dir=place))
    return Path(tempfile.mkdtemp(prefix=SPARE_PREFIX))


def _copy_sparse(source: int, target: Path) -> None:
    with open(target, "xb", buffering=0) as copy:
        copy.truncate(os.fstat(source).st_size)
        end = 0
        try:
            while True:
                start = copy.seek(os.lseek(source, end, os.SEEK_DATA))
                end = os.lseek(source, start, os.SEEK_HOLE)
                while start < end and (
                    sent := os.sendfile(copy.fileno(), source, start, end - start)
                ):
                    start += sent
        except OSError as error:
            if error.errno != errno.ENXIO:  # which says that only a hole is left
                raise


class SpoolGuard:
    def __init__(self, folder: Path, spare: Path) -> None:
        self._folder, self._spare = folder, spare
        self._held: dict[str, int | None] = {}  # None for a file that could not be opened
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._watch)
        libc = ctypes.CDLL(None)
        # Without inotify, whose instances a user can use up, only later processes are saved.
        self._events: int = libc.inotify_init1(os.O_CLOEXEC)
        libc.inotify_add_watch(self._events, os.fsencode(folder), _IN_CREATE)

    def __enter__(self) -> Self:
        # The main thread waits for the signals that are meant for the command.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with suppress(RuntimeError):  # `ulimit -u` may allow no thread
            if self._events >= 0:
                self._thread.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self

    def _watch(self) -> None:
        waiting = select.poll()
        for descriptor in (self._events, self._stop):
            waiting.register(descriptor, select.POLLIN)
        while self._events in dict(waiting.poll()):
            events = os.read(self._events, 1 << 16)
            while events:
                end = _EVENT.size + _EVENT.unpack_from(events)[-1]
                name, events = os.fsdecode(events[_EVENT.size : end].rstrip(b"\0")), events[end:]
                if name.endswith((".spool", ".observer")):
                    self._hold(name)

    def _hold(self, name: str) -> None:
        # The command has started by now, so it does not inherit the raised limit.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        self._held[name] = None
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
            if len(self._held) < most // 2:
                self._held[name] = os.open(self._folder / name, os.O_RDONLY | os.O_NONBLOCK)

    def stop(self) -> None:
        if self._thread.is_alive():
            os.eventfd_write(self._stop, 1)
            self._thread.join()

    @property
    def has_lost_files(self) -> bool:
        are_there = all((self._folder / name).exists() for name in self._held)
        return not are_there or any(self._spare.glob("*.spool"))

    def restore(self, target: Path) -> None:
        """Gather all spool files in `target`. One beyond saving is left empty, and so counted."""
        kept = (
            p for each in ("*.spool", "*.observer", "binary.*") for p in self._folder.glob(each)
        )
        for path in (*kept, *self._spare.glob("*.spool")):
            with open(path, "rb") as file:
                _copy_sparse(file.fileno(), target / path.name)
        for name, descriptor in self._held.items():
            if descriptor is None:
                (target / name).touch()
            elif not (target / name).exists():
                _copy_sparse(descriptor, target / name)
        shutil.rmtree(self._folder, ignore_errors=True)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.stop()
        shutil.rmtree(self._spare, ignore_errors=True)
        for descriptor in (self._events, self._stop, *self._held.values()):
            if descriptor is not None and descriptor >= 0:
                os.close(descriptor)
