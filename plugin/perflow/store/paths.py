"""Where everything is in a store, and how a file gets there whole."""

from __future__ import annotations

import os
import pwd
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from perflow.errors import PerFlowError


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def own_name() -> str:
    return user_name(os.geteuid())


def store_root(environment: Mapping[str, str], site_store: str) -> Path:
    """PERFLOW_STORE, else the site's store, else the user's own."""
    home = environment.get("HOME")
    if not home:
        with suppress(KeyError):
            home = pwd.getpwuid(os.getuid()).pw_dir
    chosen = environment.get("PERFLOW_STORE") or site_store
    if not chosen:
        data = environment.get("XDG_DATA_HOME", "")
        chosen = f"{data if data.startswith('/') else '~/.local/share'}/perflow"
    if chosen == "~" or chosen.startswith("~/"):
        if not home:
            raise PerFlowError("this user has no home directory. Set PERFLOW_STORE to a folder.")
        chosen = home + chosen[1:]
    return Path(os.path.abspath(chosen))


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def locate(cls, root: str | os.PathLike[str] | None = None) -> Store:
        if root is not None:
            return cls(store_root({**os.environ, "PERFLOW_STORE": os.fspath(root)}, ""))
        if os.environ.get("PERFLOW_STORE"):
            return cls(store_root(os.environ, ""))
        from perflow.config import site_config

        return cls(store_root(os.environ, site_config()["store"]))

    @property
    def own(self) -> UserFolder:
        return UserFolder(self.root / own_name())

    def readable_folders(self) -> list[UserFolder]:
        """The caller's own, and everyone's for staff."""
        try:
            paths = sorted(self.root.iterdir())
        except FileNotFoundError:
            return []
        except PermissionError:
            paths = [self.own.path]
        except NotADirectoryError:
            raise PerFlowError(
                f"the store {self.root} is not a folder. Set PERFLOW_STORE to one."
            ) from None
        folders = [UserFolder(path) for path in paths]
        readable = [folder for folder in folders if os.access(folder.log, os.R_OK | os.X_OK)]
        return [folder for folder in readable if folder.owner() is not None]


@dataclass(frozen=True)
class UserFolder:
    """One user's part of a store. Only that user writes in it."""

    path: Path

    @property
    def nodes(self) -> Path:
        return self.path / "nodes"

    @property
    def pending(self) -> Path:
        return self.path / "pending"

    @property
    def binaries(self) -> Path:
        return self.path / "binaries"

    @property
    def symbols(self) -> Path:
        return self.path / "symbols"

    @cached_property
    def tables(self) -> Path:
        return self.path / "tables"

    @property
    def log(self) -> Path:
        return self.path / "log"

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def reports(self) -> Path:
        return self.path / "reports"

    @property
    def usage(self) -> Path:
        return self.path / "usage.json"

    @property
    def tallies(self) -> Path:
        return self.path / "tallies"

    def owner(self) -> int | None:
        """None for a link, which could lead anywhere, and for what is no folder."""
        status = self.path.lstat()
        return status.st_uid if stat.S_ISDIR(status.st_mode) else None

    def check(self) -> UserFolder:
        """In a store that all may write to, another user can take the name first."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.path.parent.stat().st_mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH:
                raise PerFlowError(
                    f"anyone could replace your folder in {self.path.parent}, so nothing is "
                    "written there. Its owner can mend that with chmod +t."
                )
            if self.owner() != os.geteuid():
                raise PerFlowError(
                    f"{self.path} is not a folder of yours, so nothing is written there. "
                    "Have it removed, or set PERFLOW_STORE to another store."
                )
        return self

    def prepare(self) -> UserFolder:
        """Make the folder if it is missing, and check that it is the caller's."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        make_folder(self.check().path)
        return self.check()


def _access(parent: Path) -> int:
    """A setgid store hands down the staff group, which may read. Any other group may not."""
    return 0o750 if parent.stat().st_mode & stat.S_ISGID else 0o700


def make_folder(path: Path) -> Path:
    if not path.parent.exists():
        make_folder(path.parent)
    with suppress(FileExistsError):
        path.mkdir(_access(path.parent))
    return path


def create_exclusive(path: Path) -> BinaryIO:
    mode = _access(make_folder(path.parent)) & 0o666
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


@contextmanager
def whole_file(path: Path, *, exclusive: bool = False) -> Iterator[BinaryIO]:
    """Write under a temporary name. With `exclusive`, an existing `path` raises FileExistsError."""
    temporary = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with create_exclusive(temporary) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not exclusive:
            temporary.replace(path)
            return
        try:
            os.link(temporary, path)
        except FileExistsError:
            # NFS repeats a request whose answer was lost, and then reports our own link as taken.
            if temporary.stat().st_nlink < 2:
                raise
    finally:
        temporary.unlink(missing_ok=True)
