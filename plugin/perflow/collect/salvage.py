"""Steps that cannot be delivered as they are: what can be saved is, and the rest is set aside."""

import logging
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from perflow.collect.spool import open_spool
from perflow.collect.step import ENDED, FACTS, OWNER, site_entries, write_entries
from perflow.errors import PerFlowError
from perflow.model.spool_layout import CONSTANTS, RECORDS
from perflow.proc import is_alive, is_locked
from perflow.store.paths import Store
from perflow.store.tally import ASIDE

logger = logging.getLogger(__name__)

_KEPT_DAYS = 7
# As spank/step.c names a folder: the job, the step, slurmstepd's pid, and the time.
_SLURM_NAME = re.compile(r"(\d{1,10})\.(\w+)-(\d{1,9})-([0-9a-f]{1,16})")


def set_aside(folder: Path, reason: str) -> None:
    aside = folder.parent / ASIDE
    aside.mkdir(0o700, exist_ok=True)
    os.utime(folder.rename(aside / folder.name))
    logger.warning("%s is set aside in %s for %d days: %s", folder.name, aside, _KEPT_DAYS, reason)


def remove_old_asides(spool: Path) -> None:
    for folder in spool.glob(f"{ASIDE}/*"):
        with suppress(OSError):
            if folder.lstat().st_mtime < time.time() - _KEPT_DAYS * 24 * 3600:
                shutil.rmtree(folder)
    with suppress(OSError):
        (spool / ASIDE).rmdir()


def _spools(folder: Path) -> list[Path]:
    return [*folder.glob("*.spool"), *folder.glob("*.observer")]


def _may_be_running(folder: Path) -> bool:
    """Its facts read as zeros for a moment as it starts, too."""
    if (folder / ENDED).exists():
        return False
    if any(map(is_locked, (folder / OWNER, *_spools(folder)))):
        return True
    booted_ns = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    name = _SLURM_NAME.fullmatch(folder.name)
    return bool(name and int(name[4], 16) > booted_ns and is_alive(int(name[3])))


def _first_start_ns(folder: Path) -> int | None:
    """None if no spool file can be read."""
    starts = []
    for path in _spools(folder):
        with suppress(OSError, PerFlowError), open_spool(path) as spool:
            starts.append(spool.unix_ns(spool.facts["started_ns"]))
    return min(starts, default=None)


def _was_asked_for(folder: Path) -> bool:
    """If that is lost too, it is taken to be automatic, so that its arguments are not kept."""
    with suppress(OSError, ValueError):
        (shared,) = np.fromfile(folder / "step.shared", RECORDS["step"], 1)
        return bool(shared["version"] == CONSTANTS["SPOOL_VERSION"] and not shared["is_automatic"])
    return False


def restore_facts(folder: Path, store: Store | None) -> bool:
    """For a step whose facts did not reach the disk before a power loss. False if it has none now.

    Its samples become a run of their own, in `store` or the usual one.
    """
    if _may_be_running(folder):
        return False
    if not (started_ns := _first_start_ns(folder)):
        set_aside(folder, "its files did not reach the disk, as after a power loss.")
        return False
    entries = [*site_entries(), ("started_ns", started_ns), ("omission", "facts_lost")]
    entries += [
        ("SLURM_PERFLOW_NONCE", folder.name),
        ("PERFLOW_STORE", (store or Store.locate()).root),
    ]
    entries.append(("spec", "" if any(folder.glob("*.spool")) else "nopreload"))
    if name := _SLURM_NAME.fullmatch(folder.name):
        entries += [("job_id", name[1]), ("step_id", name[2])]
        entries.append(("automatic", int(not _was_asked_for(folder))))
    write_entries(folder / FACTS, entries)
    return True
