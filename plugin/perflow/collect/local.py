"""`perflow run`: does for one command what the plugin does for a step."""

import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from perflow.collect.delivery import make_local_spool
from perflow.collect.step import ENDED, FACTS, site_entries, write_entries
from perflow.config import site_config
from perflow.errors import PerFlowError
from perflow.foreground import run_in_foreground
from perflow.grammar import parse_spec
from perflow.resources import LIBRARY_NAMES, heap_library, io_library, runtime_library
from perflow.store.paths import Store


def _preloadable(library: Path, folder: Path) -> str:
    if re.search(r"[ :$]", str(library)):  # LD_PRELOAD has no way to quote these
        (folder / library.name).symlink_to(library)
        return str(folder / library.name)
    return str(library)


def _environment(folder: Path, spec: str) -> dict[str, str]:
    switches = {switch.partition("=")[0] for switch in parse_spec(spec).switches}
    # The heap's wrappers come before the user's own preloads, which may hold an allocator.
    first = [_preloadable(heap_library(), folder)] if {"heap", "mem"} & switches else []
    last = [runtime_library(), *([io_library()] if {"io", "waits"} & switches else [])]
    inherited = re.split("[ :]", os.environ.get("LD_PRELOAD", ""))
    preloads = [each for each in inherited if each and os.path.basename(each) not in LIBRARY_NAMES]
    environment = os.environ | {
        "LD_PRELOAD": ":".join([*first, *preloads, *(_preloadable(path, folder) for path in last)]),
        "PERFLOW_SPOOL_DIR": str(folder),
        "PERFLOW_SPEC": spec,
        "PERFLOW_KEEP_ENVIRONMENT": site_config()["keep_environment"],
    }
    environment.setdefault("PERFLOW_SPOOL_KB", str(int(site_config()["spool_mb"]) * 1024))
    for name in ("PERFLOW_LAUNCH", "PERFLOW_LAUNCH_SPOOL_DIR"):
        environment.pop(name, None)
    return environment


def profile_command(command: list[str], spec: str, store: Store) -> tuple[int, Path]:
    """Run it to its end. Returns its exit code as a shell gives it, and the step's folder."""
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=make_local_spool()))
    started_ns = time.time_ns()
    write_entries(
        folder / FACTS,
        [
            ("owner_pid", os.getpid()),
            ("started_ns", started_ns),
            ("spec", spec),
            ("cpus", len(os.sched_getaffinity(0))),
            *site_entries(),
            ("directory", os.getcwd()),
            ("PATH", os.environ.get("PATH", "")),
            ("PERFLOW_STORE", store.root),
            ("SLURM_PERFLOW_NONCE", os.urandom(16).hex()),
            *(("argument", argument) for argument in command),
        ],
    )
    # This holds room for the ending, should the samples fill the disk.
    (folder / ENDED).with_suffix(".partial").write_bytes(bytes(256))
    try:
        ended = run_in_foreground(command, _environment(folder, spec))
    except PerFlowError:
        shutil.rmtree(folder)
        raise
    task = f"0 {ended.pid} {ended.status} {ended.started_ns} {ended.ended_ns}"
    with suppress(OSError):  # the samples are still worth delivering
        write_entries(folder / ENDED, [("task", task)])
    return ended.exit_code, folder
