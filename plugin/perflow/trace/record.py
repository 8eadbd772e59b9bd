"""`perflow trace record`: runs a program under Lackey, whose log comes through a pipe."""

import fcntl
import logging
import os
import platform
import re
import select
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perflow.collect.binaries import Binary, archiving_binaries
from perflow.config import site_config
from perflow.errors import PerFlowError, UsageError
from perflow.foreground import run_in_foreground
from perflow.formats.valgrind.run import check_command, own_rank
from perflow.store.paths import Store
from perflow.store.secrets import mask_arguments
from perflow.trace import lackey
from perflow.trace.modules import Process, write_process

logger = logging.getLogger(__name__)

_WORLD_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_PIPE_BYTES = 1 << 20
# Lackey writes each line by itself, and waking the reader for each would take most of its time.
_PAUSE_S = 0.002
_LOOK_UP_MS = 50


@dataclass(frozen=True)
class RecordedTrace:
    folder: Path
    threads: int
    records: int
    is_cut: bool
    exit_code: int


def _prepare(folder: Path) -> Path:
    if any(re.fullmatch(r"[2-9]|[1-9][0-9]+", os.environ.get(name, "")) for name in _WORLD_SIZES):
        folder /= f"rank{own_rank()}"
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.glob("drmemtrace.*")):
        raise UsageError(f"{folder} has a trace already. Remove it, or give -o another folder.")
    if not os.access(folder, os.W_OK):
        raise PerFlowError(f"{folder} cannot be written. Give -o another folder.")
    return folder


def _convert(pipe: int, converter: lackey.Converter, ended: threading.Event) -> None:
    """The pipe never ends, since we hold it open, and so may the program's children."""
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    is_complete = False
    try:
        while not converter.is_full and not is_complete:
            had_ended = ended.is_set()
            if poller.poll(0 if had_ended else _LOOK_UP_MS):
                converter.feed(text := os.read(pipe, _PIPE_BYTES))
                if len(text) < _PIPE_BYTES // 32:
                    ended.wait(_PAUSE_S)
            else:
                is_complete = had_ended
    finally:
        # Lackey cannot stop tracing, and would take hours over the rest of a real program.
        if converter.pid and not ended.is_set():
            with suppress(ProcessLookupError):
                os.kill(converter.pid, signal.SIGKILL)


def _run(command: list[str], converter: lackey.Converter) -> int:
    preloads = re.split("[ :]", os.environ.get("LD_PRELOAD", ""))
    others = ":".join(each for each in preloads if each and "libperflow_" not in each)
    words = ["valgrind", "-q", *lackey.OPTIONS, "--vgdb=no", "--trace-children=no"]
    words += ["--child-silent-after-fork=yes"]
    if platform.machine() == "aarch64":  # tracing makes every store-exclusive fail otherwise
        words += ["--sim-hints=fallback-llsc"]
    # Signals are for the main thread, which passes them to the program.
    masked = signal.pthread_sigmask, (signal.SIG_BLOCK, signal.valid_signals())
    with (
        tempfile.TemporaryDirectory(prefix="perflow-") as scratch,
        ThreadPoolExecutor(1, "lackey", *masked) as pool,
    ):
        os.mkfifo(log := f"{scratch}/log")
        pipe, ended = os.open(log, os.O_RDWR), threading.Event()
        try:
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            converting = pool.submit(_convert, pipe, converter, ended)
            words += [f"--log-file={log.replace('%', '%%')}", "--", *command]
            try:
                code = run_in_foreground(words, os.environ | {"LD_PRELOAD": others}).exit_code
            finally:
                ended.set()
                converting.result()
        finally:
            os.close(pipe)
    converter.finish()
    return code


def _keep(converter: lackey.Converter) -> None:
    """So that a trace can be named after its program is rebuilt."""
    binaries = [Binary(m.path, m.build_id, 0) for m in dict.fromkeys(converter.modules)]
    with suppress(OSError, PerFlowError):
        cap = int(site_config()["binaries_mb"]) << 20
        with archiving_binaries(Store.locate().own.prepare(), cap) as archiver:
            archiver.offer(binaries)


def _explain(converter: lackey.Converter, name: str) -> None:
    if converter.messages:
        logger.warning("Valgrind says:\n%s", "\n".join(converter.messages))
    if converter.ends_in_exec:
        logger.warning("%s ran another program in its place, and the trace ends there.", name)
    if converter.forks:
        logger.warning("%s started other processes, which are not traced.", name)


def record(folder: Path, command: list[str], skip: int, most: int) -> RecordedTrace:
    name = os.path.basename(command[0])
    try:
        check_command(command)
    except UsageError:
        raise UsageError(
            f"that would trace {name} itself. Write: {name} … perflow trace record -o DIR -- ./app"
        ) from None
    folder = _prepare(folder)
    app = re.sub(r"[^\w+-]", "_", name, flags=re.ASCII)[:100]
    converter = lackey.Converter(folder, app, skip, most)
    try:
        code = _run(command, converter)
        if converter.records:
            write_process(
                folder, Process(converter.pid, mask_arguments(command), converter.modules)
            )
    except OSError as error:
        converter.discard()
        error.filename = error.filename or str(folder)
        raise
    _explain(converter, name)
    if not converter.records:
        failure = PerFlowError(
            f"{name} ended after {converter.skipped:,} records. Give a smaller --skip-records."
            if converter.skipped
            else "Valgrind traced nothing. Its reason is above."
        )
        failure.exit_code = code or 1
        raise failure
    _keep(converter)
    if converter.is_full and code == 128 + signal.SIGKILL:
        code = 0
    return RecordedTrace(folder, len(converter.writers), converter.records, converter.is_full, code)
