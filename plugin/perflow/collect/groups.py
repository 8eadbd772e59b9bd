"""The folder that an instrumented program's processes on one node share, where there is no plugin.

runtime/sources/probes/group.h has the rules. The last of those processes runs `main`.
"""

import fcntl
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from perflow.collect.step import FACTS
from perflow.collect.tuning import tune_for_collecting
from perflow.errors import PerFlowError

_DEADLINE_S = 120


def close_group(folder: Path) -> Path | None:
    """Returns the name that no process joins it by, unless one is still in it."""
    if folder.suffix:
        return folder
    with open(folder / FACTS, "r+b") as facts:
        try:
            fcntl.flock(facts, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        if not os.path.samestat(os.fstat(facts.fileno()), os.stat(folder / FACTS)):
            return None
        return folder.rename(folder.with_suffix(f".{time.time_ns():x}"))


def main() -> None:
    folder = Path(sys.argv[1])
    # The job waits for this. What it does not finish, the next `perflow` command does.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.alarm(_DEADLINE_S)
    tune_for_collecting()
    try:
        from perflow.collect.delivery import deliver, deliver_leftovers

        deliver(folder)
    except Exception as error:
        reason = error if isinstance(error, PerFlowError) else f"the collector failed: {error!r}."
        sys.exit(
            f"perflow: {reason} The run stays in {folder} until `perflow collect` delivers it."
        )
    # On a compute node, no `perflow` command may ever come for an earlier run that was killed.
    logging.disable()  # that run's troubles are not for this job's output
    with suppress(OSError):
        deliver_leftovers([folder.parent])
