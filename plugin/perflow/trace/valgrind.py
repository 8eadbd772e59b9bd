"""Runs a command under Valgrind's Lackey, and feeds its log to a recording."""

import logging
import os
import platform
import re
import select
import signal
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from perflow.errors import PerFlowError, UsageError
from perflow.foreground import FORWARDED, run_in_foreground
from perflow.formats.valgrind.run import check_command, own_rank
from perflow.resources import packaged
from perflow.trace import lackey
from perflow.trace.channels import Pipe, Socket
from perflow.trace.process_tree import ProcessTree
from perflow.trace.programs import Recording

logger = logging.getLogger(__name__)

_WORLD_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
# Lackey writes each line by itself, and waking the reader for each would take most of its time.
# A socket may hold only 500 lines, which is half a millisecond's worth.
_PAUSE_S, _FEW_BYTES = 0.0002, 4096
_LOOK_UP_S = 0.05
_PATIENCE_S = 2.0


def rank_among_several() -> int | None:
    sizes = (os.environ.get(name, "") for name in _WORLD_SIZES)
    return own_rank() if any(re.fullmatch(r"[2-9]|[1-9][0-9]+", size) for size in sizes) else None


def check_traceable(command: list[str], usage: str) -> None:
    try:
        check_command(command)
    except UsageError:
        name = os.path.basename(command[0])
        raise UsageError(
            f"that would trace {name} itself. Write: {name} … perflow trace {usage} -- ./app"
        ) from None


class _Run:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._extent = recording, recording.extent
        self._tree = ProcessTree(recording)
        self._channel = Socket() if self._extent.has_children else Pipe()
        self._has_started, self._has_ended = threading.Event(), threading.Event()

    def _signal_all(self, number: int) -> None:
        for pid in self._tree.running():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def _take(self, texts: dict[int, bytes]) -> None:
        was_full = self._recording.is_full
        for pid, text in texts.items():
            self._tree.feed(pid, text)
        if self._recording.is_full and not was_full:
            self._tree.finish()  # so that the trace is whole, whatever becomes of the program
            logger.warning(
                "the trace stops at its limit, which --max-records raises. %s",
                "The program is ended there."
                if self._extent.stops_at_limit
                else "The program goes on, as slowly. --stop-at-limit would end it there.",
            )
        if self._recording.is_full and self._extent.stops_at_limit:
            self._signal_all(signal.SIGKILL)

    def _read_log(self) -> None:
        poller = select.poll()
        poller.register(self._channel.reading, select.POLLIN)
        self._has_started.wait()
        try:
            while True:
                had_ended = self._has_ended.is_set()
                if poller.poll(1000 * _LOOK_UP_S):
                    if (texts := self._channel.read()) is None:
                        return
                    self._take(texts)
                    if sum(map(len, texts.values())) < _FEW_BYTES:
                        time.sleep(_PAUSE_S)
                elif had_ended and not self._extent.has_children:
                    return  # untraced children may hold the pipe open
        except BaseException:
            # With nothing to show for it, the program would crawl on for hours.
            self._signal_all(signal.SIGKILL)
            raise
        finally:
            self._channel.close()

    def _await_children(self, reading: Future[None], code: int) -> None:
        """They are part of the trace. A signal that ended their parent was meant for them too."""
        if code - 128 in FORWARDED:
            self._signal_all(code - 128)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)
        try:
            tells_at: float | None = time.monotonic() + _PATIENCE_S
            while wait([reading], _LOOK_UP_S).not_done:
                if received := signal.sigtimedwait(FORWARDED, 0):
                    self._signal_all(received.si_signo)
                if tells_at and time.monotonic() > tells_at and (left := self._tree.running()):
                    logger.warning(
                        "waiting for what the program left running: process %s. Ctrl-C ends that.",
                        ", ".join(map(str, left)),
                    )
                    tells_at = None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _words(self) -> list[str]:
        words = ["valgrind", "-q", *lackey.OPTIONS, "--vgdb=no"]
        follows, is_silent = ("yes", "no") if self._extent.has_children else ("no", "yes")
        words += [f"--trace-children={follows}", f"--child-silent-after-fork={is_silent}"]
        if platform.machine() == "aarch64":  # tracing makes every store-exclusive fail otherwise
            words += ["--sim-hints=fallback-llsc"]
        return [*words, f"--log-fd={self._channel.writing}", "--"]

    def _environment(self) -> dict[str, str]:
        preloads = re.split("[ :]", os.environ.get("LD_PRELOAD", ""))
        preloads, own = [each for each in preloads if each and "libperflow_" not in each], {}
        if self._extent.region:
            preloads.append(str(packaged("lib/libperflow_trace_region.so")))
            own["PERFLOW_TRACE_REGION"] = self._extent.region
        return os.environ | own | {"LD_PRELOAD": ":".join(preloads)}

    def _on_start(self, pid: int) -> None:
        if isinstance(self._channel, Pipe):
            self._channel.pid = pid
        os.close(self._channel.writing)
        self._has_started.set()

    def run(self, command: list[str]) -> int:
        # Signals are for the main thread, which passes them to the program.
        masked = signal.pthread_sigmask, (signal.SIG_BLOCK, signal.valid_signals())
        with ThreadPoolExecutor(1, "lackey", *masked) as pool:
            reading = pool.submit(self._read_log)
            try:
                words, environment = [*self._words(), *command], self._environment()
                code = run_in_foreground(words, environment, self._on_start).exit_code
            finally:
                if not self._has_started.is_set():
                    self._on_start(0)
                self._has_ended.set()
            self._await_children(reading, code)
            reading.result()
        self._tree.finish()
        return code


def _why_empty(recording: Recording, name: str) -> str:
    if recording.skipped:
        return f"{name} ended after {recording.skipped:,} records. Give a smaller --skip-records."
    if recording.instructions and (region := recording.extent.region):
        return (
            f'{name} never entered the region "{region}". Mark it with perflow_region_begin from '
            "perflow.h, in a program that is linked dynamically."
        )
    return "Valgrind traced nothing. Its reason is above."


def run_traced(command: list[str], recording: Recording) -> int:
    """Returns the command's exit code, once the recording has at least one record."""
    code = _Run(recording).run(command)
    if recording.messages:
        logger.warning("Valgrind says:\n%s", "\n".join(recording.messages))
    if not recording.records:
        failure = PerFlowError(_why_empty(recording, os.path.basename(command[0])))
        failure.exit_code = code or 1
        raise failure
    was_stopped = recording.is_full and recording.extent.stops_at_limit
    return 0 if was_stopped and code == 128 + signal.SIGKILL else code
