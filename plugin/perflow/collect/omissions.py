"""Finds the processes of a step that were not profiled, and the reason for each."""

import os
import shutil
import stat
import struct
from contextlib import suppress

import numpy as np

from perflow.collect.step import Step
from perflow.model.spool_layout import RECORDS, names_of
from perflow.store.schema import Row

_PT_INTERP = 3
_LARGEST = 1 << 60


def why_unloadable(path: str) -> str | None:
    """What keeps the loader from preloading a library into this program."""
    with suppress(OSError, ValueError, struct.error):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_mode & (stat.S_ISUID | stat.S_ISGID):
            return "setuid"
        with open(path, "rb") as file:
            start = file.read(1 << 14)
        if start.startswith(b"\x7fELF\x01"):
            return "32-bit"
        if start.startswith(b"\x7fELF"):
            first, size, count = struct.unpack_from("<32xQ14xHH", start)
            kinds = [struct.unpack_from("<I", start, first + i * size)[0] for i in range(count)]
            return None if _PT_INTERP in kinds else "static"
    return None


def _program(step: Step) -> str:
    name = (step.entries.get("argument") or [""])[0]
    if "/" in name:
        return os.path.join(step.text("directory") or "", name)
    return shutil.which(name, path=step.text("PATH") or os.defpath) or ""


def omitted_facts(step: Step, *, has_silent_task: bool, is_sampled_outside: bool) -> Row:
    """Columns of a node file's `step`. A silent task is one that left no spool file."""
    facts: Row = {"omissions": []}
    with suppress(OSError, ValueError):
        shared = np.frombuffer((step.folder / "step.shared").read_bytes(), RECORDS["step"], 1)[0]
        facts = {
            "omissions": [
                n for bit, n in names_of("OMITTED_").items() if shared["omissions"] & bit
            ],
            "brief_processes": min(int(shared["brief_processes"]), _LARGEST),
            "brief_cpu_s": int(shared["brief_cpu_ns"]) / 1e9,
        }
    facts["omissions"] += step.entries.get("omission", [])
    if has_silent_task and (reason := why_unloadable(_program(step))):
        facts["omissions"].append(reason)
    if is_sampled_outside:
        facts["omissions"] = [
            why for why in facts["omissions"] if why not in ("static", "container")
        ]
    return facts
