"""The layout of a store's folders, and atomic writes of files in it."""

from __future__ import annotations

import grp
import logging
import os
import pwd
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import BinaryIO

from perflow.errors import PerFlowError

STAFF_STORE_MODE = 0o3777
_NFS_GROUPS = 16  # of AUTH_SYS
_ABANDONED_S = 600


class SquashedError(PerFlowError):
    """The file server makes the caller someone else, as NFS's root_squash does to root."""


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
        readable = [folder for folder in folders if folder.can_be_read()]
        if len(readable) < len(folders) and len(os.getgroups()) > _NFS_GROUPS:
            _warn_staff(self.root)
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
    def log_copy(self) -> Path:
        return self.path / "log-copy"

    @property
    def extract(self) -> Path:
        return self.path / "extract"

    @property
    def notes(self) -> Path:
        return self.path / "notes"

    @property
    def checked(self) -> Path:
        return self.path / "checked.json"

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

    def can_be_read(self) -> bool:
        return any(os.access(part, os.R_OK | os.X_OK) for part in (self.log, self.tables))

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

    def prepare(self, staff_group: str | None = None) -> UserFolder:
        """Make the folder if it is missing, and check that it is the caller's.

        `staff_group` is the site's, which is otherwise read from perflow.conf.
        """
        root = self.path.parent
        root.mkdir(parents=True, exist_ok=True)
        if not self.check().path.exists():
            with suppress(FileExistsError):
                self.path.mkdir(0o750 if _hands_down_staff(root, staff_group) else 0o700)
                self._refuse_if_squashed()
        self.check().close_to_others(staff_group)
        return self

    def _refuse_if_squashed(self) -> None:
        """Of a folder that the caller has just made."""
        if (owner := self.owner()) not in (None, os.geteuid()):
            with suppress(OSError):
                self.path.rmdir()
            raise SquashedError(
                f"what {own_name()} writes in {self.path.parent} belongs to "
                f"{user_name(owner or 0)}, as under root_squash, so its runs cannot be kept there. "
                "Profile as another user, or set PERFLOW_STORE to a folder on a local disk."
            )

    def close_to_others(self, staff_group: str | None = None) -> None:
        """Take away any access that a group other than the staff's has to the folder."""
        with suppress(OSError):
            if not self.path.lstat().st_mode & 0o077:
                return
            # A store that `perflow site install` gave to the staff may be used from a host that has
            # no perflow.conf. Their access could not be given back from here.
            is_sites = stat.S_IMODE(self.path.parent.stat().st_mode) == STAFF_STORE_MODE
            if not is_sites and not _hands_down_staff(self.path.parent, staff_group):
                self.path.chmod(0o700)


def group_id(name: str) -> int | None:
    try:
        return grp.getgrnam(name).gr_gid
    except KeyError:
        return None


def _hands_down_staff(root: Path, staff_group: str | None) -> bool:
    """A setgid folder hands down its group, which may as well be a project's."""
    status = root.stat()
    if not status.st_mode & stat.S_ISGID:
        return False
    if staff_group is None:
        from perflow.config import site_config

        staff_group = site_config()["staff_group"]
    return bool(staff_group) and status.st_gid == group_id(staff_group)


def _access(parent: Path) -> int:
    """Within a user's folder, the staff may read all of it or none."""
    shared = stat.S_ISGID | stat.S_IRGRP
    return 0o750 if parent.stat().st_mode & shared == shared else 0o700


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
        # BeeGFS can be set to make a symbolic link instead. That has claimed the name just as well.
        if path.is_symlink():
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_if_abandoned(temporary: Path) -> None:
    """One that has not been written to for a while was left by a writer that died."""
    if temporary.stat().st_mtime < time.time() - _ABANDONED_S:
        temporary.unlink()


@cache
def _warn_staff(root: Path) -> None:
    """Once, if the caller is in the store's group and its folders are shut all the same."""
    status, groups = root.stat(), sorted(os.getgroups())
    is_left_out = status.st_gid in groups[_NFS_GROUPS:] and status.st_gid != os.getegid()
    if not is_left_out or not status.st_mode & stat.S_ISGID:
        return
    with suppress(KeyError, OSError):
        for_staff = (path for path in root.iterdir() if path.lstat().st_mode & stat.S_IRGRP)
        if not all(os.access(path, os.R_OK) for path in for_staff):
            name = grp.getgrgid(status.st_gid).gr_name
            logging.getLogger(__name__).warning(
                "other users' runs are left out. You are in %d groups, and NFS tells its server "
                "only of the first %d, which %s is not among. Run `newgrp %s` first, or have the "
                "server look groups up itself, with manage-gids.",
                *(len(groups), _NFS_GROUPS, name, name),
            )
