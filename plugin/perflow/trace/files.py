"""Finds the threads' files of a trace."""

import logging
import os
import re
import stat
from pathlib import Path

from perflow.errors import DamagedFileError, PerFlowError
from perflow.trace.blocks import Blocks

logger = logging.getLogger(__name__)

MOST_THREADS = 100_000
# What DynamoRIO and `perflow trace record` leave beside the threads.
_BESIDE = re.compile(
    r"\..*|(cpu|serial)_schedule\.bin.*|(modules|funclist)\.log|encodings\.bin|.*\.textproto"
    r"|perflow\.[0-9]+\.json"
)
_NAMED_AS_TRACE = re.compile(r".*\.(trace|raw|gz|zip|lz4|sz)|.*\.trace\.\w+")
_SNIFFED_BYTES = 4096


def _has_header(path: Path) -> bool:
    try:
        return bool(next(iter(Blocks(path, _SNIFFED_BYTES))))
    except DamagedFileError:
        return False


def _is_trace(path: Path) -> bool:
    """One that is named as a trace must be one: leaving it out would lose a thread unnoticed."""
    if _BESIDE.fullmatch(path.name) or path.is_dir():
        return False
    if _NAMED_AS_TRACE.fullmatch(path.name):
        return True
    if not path.is_file():
        return False
    if not (is_trace := _has_header(path)):
        logger.warning("%s is no trace, and is left out.", path)
    return is_trace


def is_trace_or_folder(path: Path) -> bool:
    """As against a program."""
    return path.is_dir() or (path.is_file() and os.access(path, os.R_OK) and _has_header(path))


def _in_folder(folder: Path) -> list[Path]:
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_trace(path := folder / entry.name):
                found.append(path)
            if len(found) > MOST_THREADS:
                raise PerFlowError(
                    f"{folder} has more than {MOST_THREADS:,} threads. Split it into folders."
                )
    if found:
        return sorted(found)
    inner = sorted(path for path in folder.iterdir() if path.is_dir())
    if folder / "trace" in inner:  # as DynamoRIO lays it out
        return _in_folder(folder / "trace")
    hint = (
        f"Give one of the folders in it, such as {inner[0]}."
        if inner
        else "`perflow trace record` makes them."
    )
    raise PerFlowError(f"{folder} has no trace files. {hint}")


def thread_files(path: Path) -> list[Path]:
    files = _in_folder(path) if path.is_dir() else [path]
    for file in files:
        if not stat.S_ISREG(file.stat().st_mode):
            raise PerFlowError(f"{file} is not a regular file. Save the trace in one first.")
    return files


def app_name(files: list[Path]) -> str:
    """From DynamoRIO's drmemtrace.APP.TID.SERIAL.trace.zip, or as much of it as there is."""
    name = re.sub(r"^drmemtrace\.|(\.[0-9]+){0,2}(\.trace)?(\.gz|\.zip)?$", "", files[0].name)
    return name or "trace"
