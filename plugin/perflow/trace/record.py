"""`perflow trace record`: writes a running program's trace to a folder."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perflow.collect.binaries import Binary, archiving_binaries
from perflow.config import site_config
from perflow.errors import PerFlowError, UsageError
from perflow.store.paths import Store
from perflow.store.secrets import mask_arguments
from perflow.trace.modules import Process, write_process
from perflow.trace.programs import Recording
from perflow.trace.settings import Extent
from perflow.trace.valgrind import check_traceable, rank_among_several, run_traced
from perflow.trace.writer import ThreadFile


@dataclass(frozen=True)
class RecordedTrace:
    folder: Path
    threads: int
    records: int
    exit_code: int


def _prepare(folder: Path) -> Path:
    if (rank := rank_among_several()) is not None:
        folder /= f"rank{rank}"
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.glob("drmemtrace.*")):
        raise UsageError(f"{folder} has a trace already. Remove it, or give -o another folder.")
    if not os.access(folder, os.W_OK):
        raise PerFlowError(f"{folder} cannot be written. Give -o another folder.")
    return folder


def _keep_binaries(processes: Iterable[Process]) -> None:
    """So that a trace can be named after its program is rebuilt."""
    known = {(module.path, module.build_id): 0 for each in processes for module in each.modules}
    with suppress(OSError, PerFlowError):
        cap = int(site_config()["binaries_mb"]) << 20
        with archiving_binaries(Store.locate().own.prepare(), cap) as archiver:
            archiver.offer([Binary(path, build_id, 0) for path, build_id in known])


def record(folder: Path, command: list[str], extent: Extent) -> RecordedTrace:
    check_traceable(command, "record -o DIR")
    folder, files = _prepare(folder), list[ThreadFile]()

    def open_file(name: str) -> ThreadFile:
        files.append(ThreadFile(folder / name))
        return files[-1]

    recording = Recording(mask_arguments(command), extent, open_file)
    try:
        code = run_traced(command, recording)
        for process in recording.processes.values():
            write_process(folder, process)
    except (OSError, PerFlowError) as error:
        for file in files:
            file.discard()
        if isinstance(error, OSError):
            error.filename = error.filename or str(folder)
        raise
    _keep_binaries(recording.processes.values())
    return RecordedTrace(folder, recording.threads, recording.records, code)
