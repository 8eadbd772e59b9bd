"""Runs the user's command as a shell would: with our terminal and descriptors, and our signals."""

import os
import re
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perflow.errors import PerFlowError

FORWARDED = {
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_SI_KERNEL = 0x80
_RSS_ERROR_KIB = 16 * 1024  # the kernel adds up its CPUs' counts of pages only now and then


class CannotExecuteError(PerFlowError):
    exit_code = 126


class NotFoundError(PerFlowError):
    exit_code = 127


@dataclass(frozen=True)
class Ended:
    pid: int
    status: int
    started_ns: int
    ended_ns: int
    user_s: float  # with the children that it waited for, as are the rest
    system_s: float
    bytes_read: int
    bytes_written: int
    max_rss_bytes: int  # of the largest, or 0 if that is not known

    @property
    def exit_code(self) -> int:
        code = os.waitstatus_to_exitcode(self.status)
        return code if code >= 0 else 128 - code


def _spawn(command: list[str], environment: Mapping[str, str], mask: set[int]) -> int:
    try:
        # Python ignores these two for itself.
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)
        return os.posix_spawnp(
            command[0], command, environment, setsigmask=mask, setsigdef=defaults
        )
    except (FileNotFoundError, ValueError):
        hint = f" Did you mean ./{command[0]}?" if os.path.isfile(command[0]) else ""
        raise NotFoundError(
            f'cannot run "{command[0]}": no such program.{hint or " Check its path."}'
        ) from None
    except OSError as error:
        raise CannotExecuteError(
            f'cannot run "{command[0]}": {error.strerror}. '
            "It must be an executable program, or a script that starts with #!."
        ) from None


def _bytes_of_children() -> list[int]:
    """Read and written. The kernel adds a child's to the process's when it has been waited for."""
    totals = [0, 0]
    threads = [(-1, path) for path in Path("/proc/self/task").glob("*/io")]
    for sign, path in (*threads, (1, Path("/proc/self/io"))):
        with suppress(OSError):
            words = path.read_text().split()
            totals = [totals[0] + sign * int(words[1]), totals[1] + sign * int(words[3])]
    return totals


def _peak_beyond_own(peak_kib: int) -> int:
    """A command has our memory until its exec, and the kernel counts that as the command's."""
    with suppress(OSError):
        own = re.search(rb"\nVmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())
        if own and peak_kib > int(own[1]) + _RSS_ERROR_KIB:
            return peak_kib * 1024
    return 0


def run_in_foreground(
    command: list[str],
    environment: Mapping[str, str],
    on_start: Callable[[int], None] | None = None,
) -> Ended:
    """`on_start` is given the command's pid."""
    awaited = {signal.SIGCHLD, *FORWARDED}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it would discard the exit status
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        before, started_ns = _bytes_of_children(), time.time_ns()
        pid = _spawn(command, environment, {int(number) for number in mask})
        if on_start:
            on_start(pid)
        while not (waited := os.wait4(pid, os.WNOHANG))[0]:
            received = signal.sigtimedwait(awaited, 1)
            # What the terminal sends has reached the command too.
            if received and received.si_signo in FORWARDED and received.si_code != _SI_KERNEL:
                with suppress(ProcessLookupError):
                    os.kill(pid, received.si_signo)
        ended_ns = time.time_ns()
        while signal.sigtimedwait(FORWARDED, 0):
            pass  # meant for the command
        read, written = (max(0, b - a) for a, b in zip(before, _bytes_of_children(), strict=True))
        times = waited[2].ru_utime, waited[2].ru_stime
        peak = _peak_beyond_own(waited[2].ru_maxrss)
        return Ended(pid, waited[1], started_ns, ended_ns, *times, read, written, peak)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
