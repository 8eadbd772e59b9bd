"""Keeps hold of every process that this one starts, however it detaches, to end them all."""

import ctypes
import os
import signal
import time
from contextlib import suppress

from perflow.proc import stat_of

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def die_with_parent() -> None:
    """Call it in a child before its exec."""
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)


def children() -> list[int]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if (stat := stat_of(pid)) and stat.parent == os.getpid()]


def end_all(timeout_s: float = 10) -> list[int]:
    """Kill our children, and theirs as they fall to us. Returns those that would not die."""
    deadline = time.monotonic() + timeout_s
    while (left := children()) and time.monotonic() < deadline:
        # A child's id is ours until we wait for it, so this can hit no stranger.
        for pid in left:
            with suppress(PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
        for pid in left:
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
    return left
