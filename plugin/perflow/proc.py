"""Reads a process's state from /proc, and names the boot and namespace in which a pid is valid."""

import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Stat:
    state: str
    parent: int
    started_ticks: int


def stat_of(pid: int) -> Stat | None:
    """None if the process is gone, or /proc hides it."""
    try:
        # The name comes before these, and may hold anything.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        return Stat(fields[0].decode(), int(fields[1]), int(fields[19]))
    except (OSError, IndexError):
        return None


def is_alive(pid: int) -> bool:
    """Only for a pid of this boot and this PID namespace."""
    if stat := stat_of(pid):
        return stat.state != "Z"
    try:
        os.kill(pid, 0)  # /proc may hide other users' processes
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return "unknown"


def pid_namespace() -> int:
    """Its inode, which tells it from the others of this boot. 0 if /proc does not say."""
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino
    return 0


def is_locked(path: Path) -> bool:
    """Whether a process holds an flock on the file. That shows in any PID namespace.

    Where the file system cannot say, the answer is yes.
    """
    try:
        with open(
            path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)
        ) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        return False
    except OSError:
        return True
    return False


def seccomp_filters() -> int:
    """How many this process runs under. runtime/limits/inherited.h counts them in the same way."""
    with suppress(OSError):
        lines = Path("/proc/self/status").read_bytes().splitlines()
        status = dict(line.partition(b":")[::2] for line in lines)
        return int(status.get(b"Seccomp_filters") or status.get(b"Seccomp") or 0)
    return 0
