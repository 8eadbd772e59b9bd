"""Keeps a node's collectors within the site's limits of number, memory and priority."""

import fcntl
import os
import resource
import threading
import time
from contextlib import suppress

from perflow.errors import PerFlowError

# In collectors.lock, the plugin's places for all collectors come before these bytes.
_FIRST_TURN = 1 << 16
_LONGEST_WAIT_S = 60
_LOWEST_PRIORITY = 19


def await_turn(lock: int, turns: int) -> None:
    """Before loading the libraries, which take most of a collector's memory. It ends at exit."""
    deadline = time.monotonic() + _LONGEST_WAIT_S
    while time.monotonic() < deadline:
        for turn in range(turns):
            with suppress(BlockingIOError, PermissionError):
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _FIRST_TURN + turn)
                return
        time.sleep(0.05)
    raise PerFlowError("the node's other collectors have not ended. Is the store hung?")


def limit_memory(megabytes: int | None) -> None:
    """None lifts the limit."""
    most = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = most if megabytes is None else megabytes << 20
    resource.setrlimit(resource.RLIMIT_DATA, (limit if most < 0 else min(limit, most), most))


def yield_cpus() -> None:
    """For when the job no longer waits, and its CPUs may be another's."""
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, int(thread), _LOWEST_PRIORITY)


def yield_cpus_after(seconds: float) -> None:
    timer = threading.Timer(seconds, yield_cpus)
    timer.daemon = True
    timer.start()
