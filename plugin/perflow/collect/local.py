"""`perflow run`: does for one command what the plugin does for a step."""

import fcntl
import logging
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from perflow.collect.delivery import make_local_spool
from perflow.collect.local_observer import LocalObserver
from perflow.collect.spool_guard import SpoolGuard, make_spare_folder
from perflow.collect.step import ENDED, FACTS, OWNER, site_entries, write_entries
from perflow.config import site_config
from perflow.errors import PerFlowError, explain
from perflow.foreground import run_in_foreground
from perflow.grammar import parse_spec
from perflow.proc import boot_id, pid_namespace, seccomp_filters
from perflow.resources import library_names, packaged
from perflow.store.paths import Store

logger = logging.getLogger(__name__)


def _preloadable(name: str, folder: Path) -> str:
    library = packaged(f"lib/{name}")
    if re.search(r"[ :$]", str(library)):  # LD_PRELOAD has no way to quote these
        (folder / library.name).symlink_to(library)
        return str(folder / library.name)
    return str(library)


def _runtime_survives_seccomp(spec: str) -> bool:
    """The filters that we run under cannot be read, so a trial process meets them first."""
    if not seccomp_filters():
        return True
    with tempfile.TemporaryDirectory() as folder:
        environment = _environment(Path(folder), spec, seccomp_filters())
        trial = subprocess.run(
            ["/bin/sh", "-c", ":"], env=environment, cwd=folder, capture_output=True
        )
    return trial.returncode != -signal.SIGSYS


def _environment(folder: Path, spec: str, trusted_filters: int) -> dict[str, str]:
    parsed = parse_spec(spec)
    first = [_preloadable(name, folder) for name in parsed.first_libraries]
    last = [_preloadable(name, folder) for name in parsed.last_libraries]
    inherited = re.split("[ :]", os.environ.get("LD_PRELOAD", ""))
    preloads = [
        each for each in inherited if each and os.path.basename(each) not in library_names()
    ]
    environment = os.environ | {
        "LD_PRELOAD": ":".join([*first, *preloads, *last]),
        "PERFLOW_SPOOL_DIR": str(folder),
        "PERFLOW_SPEC": spec,
        "PERFLOW_SECCOMP_FILTERS": f"{trusted_filters:05}",
        "PERFLOW_KEEP_ENVIRONMENT": site_config()["keep_environment"],
    }
    environment.setdefault("PERFLOW_SPOOL_KB", str(int(site_config()["spool_mb"]) * 1024))
    for name in ("PERFLOW_LAUNCH", "PERFLOW_LAUNCH_SPOOL_DIR"):
        environment.pop(name, None)
    return environment


def _make_folder(facts: list[tuple[str, object]], stack: ExitStack) -> Path:
    """It is marked as in use until `stack` is closed."""
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=make_local_spool()))
    with suppress(OSError):  # a file system without locks reads as locked
        fcntl.flock(stack.enter_context((folder / OWNER).open("wb")), fcntl.LOCK_EX)
    write_entries(folder / FACTS, facts)
    # This holds room for the ending, should the samples fill the disk.
    (folder / ENDED).with_suffix(".partial").write_bytes(bytes(256))
    return folder


def profile_command(command: list[str], spec: str, store: Store) -> tuple[int, Path]:
    """Run it to its end. Returns its exit code as a shell gives it, and the step's folder."""
    preloads, spare = parse_spec(spec).preloads, make_spare_folder()
    is_safe = not preloads or _runtime_survives_seccomp(spec)
    facts: list[tuple[str, object]] = [
        *([] if is_safe else [("omission", "seccomp")]),
        ("system", os.uname().nodename),
        ("boot_id", boot_id()),
        ("pid_namespace", pid_namespace()),
        ("started_ns", time.time_ns()),
        ("spare", spare),
        ("spec", spec),
        ("observed", 1),
        ("cpus", len(os.sched_getaffinity(0))),
        *site_entries(),
        ("directory", os.getcwd()),
        ("PATH", os.environ.get("PATH", "")),
        ("PERFLOW_STORE", store.root),
        ("SLURM_PERFLOW_NONCE", os.urandom(16).hex()),
        *(("argument", argument) for argument in command),
    ]
    with ExitStack() as stack:
        folder = _make_folder(facts, stack)
        environment = _environment(folder, spec, seccomp_filters() if is_safe else 0)
        guard = stack.enter_context(SpoolGuard(folder, spare))
        observer = LocalObserver(folder, environment)
        stack.callback(observer.stop)
        environment["PERFLOW_SPARE_SPOOL_DIR"] = str(spare)
        try:
            ended = run_in_foreground(
                command, environment if preloads else os.environ, observer.start
            )
        except PerFlowError:
            shutil.rmtree(folder)
            raise
        observer.stop()
        guard.stop()
        task = f"0 {ended.pid} {ended.status} {ended.started_ns} {ended.ended_ns}"
        times_us = f"{round(ended.user_s * 1e6)} {round(ended.system_s * 1e6)}"
        usage = f"0 {times_us} {ended.bytes_read} {ended.bytes_written}"
        peak = f"0 {ended.max_rss_bytes}"
        try:
            if guard.has_lost_files or not (folder / FACTS).exists():
                tempfile.tempdir = None  # TMPDIR itself may be gone
                guard.restore(folder := _make_folder(facts, stack))
            write_entries(folder / ENDED, [("task", task), ("usage", usage), ("peak", peak)])
        except OSError as error:  # what samples there are, are still worth delivering
            logger.warning("a part of the profile cannot be written (%s).", explain(error))
    return ended.exit_code, folder
