"""Runs the packaged Snakemake workflow, in a working directory that is thrown away."""

import logging
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perflow.config import plugin_line
from perflow.errors import PerFlowError
from perflow.foreground import run_in_foreground
from perflow.proc import boot_id, pid_namespace
from perflow.resources import packaged
from perflow.slurm.commands import local_cluster, program
from perflow.store import consistency
from perflow.store.paths import Store, UserFolder, make_folder
from perflow.workflow.maintenance import MAINTENANCE

logger = logging.getLogger(__name__)

# Another host's workflow may be waiting in the queue for this long.
_ABANDONED_S = 7 * 24 * 3600
_SLURM_COMMANDS = ("sbatch", "srun", "squeue", "scancel", "sinfo", "scontrol", "sacct", "sacctmgr")


@dataclass(frozen=True)
class Done:
    published: list[str]
    news: list[str]


def _pid_space() -> str:
    """Names where our pid means this process: on this boot, and in this namespace."""
    return f"{boot_id()}-{pid_namespace()}"


def remove_abandoned(folder: UserFolder) -> None:
    """The directories of workflows that were killed. Their names are SPACE.PID.RANDOM."""
    for work in folder.work.glob("*.*.*"):
        space, pid, _ = work.name.rsplit(".", 2)
        with suppress(FileNotFoundError):
            is_dead = space == _pid_space() and not Path("/proc", pid).exists()
            if is_dead or work.stat().st_mtime < time.time() - _ABANDONED_S:
                shutil.rmtree(work, ignore_errors=True)


def _wrap_slurm_commands(folder: Path) -> str:
    """Returns a PATH. The executor drops SLURM_CONF, and its jobs must not make more runs."""
    folder.mkdir()
    conf = os.environ.get("SLURM_CONF")
    setting = f"export SLURM_CONF={shlex.quote(conf)}\n" if conf else ""
    for name in _SLURM_COMMANDS:
        if real := shutil.which(program(name)):
            option = "--perflow=off " if name in ("sbatch", "srun") and plugin_line() else ""
            script = f'#!/bin/sh\n{setting}exec {shlex.quote(real)} {option}"$@"\n'
            (folder / name).write_bytes(os.fsencode(script))
            (folder / name).chmod(0o700)
    return f"{folder}:{os.environ.get('PATH', os.defpath)}"


def _repeat_problems(work: Path) -> None:
    for log in sorted(work.glob("*/logs/**/*.log")):
        for line in log.read_text(errors="replace").splitlines():
            if line and not line.startswith("INFO: "):
                logger.warning("%s", line.removeprefix("WARNING: ").removeprefix("ERROR: "))


def _lines(work: Path, pattern: str) -> list[str]:
    return [line for path in work.glob(pattern) for line in path.read_text().splitlines()]


def run_workflow(store: Store, arguments: Sequence[str], *, on_slurm: bool) -> Done:
    """`arguments` go to Snakemake."""
    folder = store.own.prepare()
    remove_abandoned(folder)
    # Without slurmdbd the executor's default, sacct, would wait for ever.
    asks_controller = on_slurm and not local_cluster().has_database
    # In the store, so that the nodes of a cluster executor see it.
    work = Path(
        tempfile.mkdtemp(prefix=f"{_pid_space()}.{os.getpid()}.", dir=make_folder(folder.work))
    )
    try:
        profile = packaged(f"workflows/profiles/{'slurm' if on_slurm else 'default'}")
        command = [sys.executable, "-P", "-m", "snakemake", f"--directory={work}"]
        command += [f"--snakefile={packaged('workflows/Snakefile')}"]
        command += [f"--workflow-profile={profile}"]
        command += ["--slurm-status-command=squeue"] if asks_controller else []
        # Whoever passes arguments knows Snakemake, and wants to hear it.
        command += arguments or ["--quiet", "rules", "host"]
        is_unwatched = not arguments and not sys.stderr.isatty()  # as under the site's timer
        if is_unwatched:
            command = ["/bin/sh", "-c", 'exec "$@" >"$0" 2>&1', str(work / "said"), *command]
        environment = {"PERFLOW_STORE": str(store.root), "XDG_CACHE_HOME": str(work / "cache")}
        if on_slurm:
            environment["PATH"] = _wrap_slurm_commands(work / "bin")
        code = run_in_foreground(command, os.environ | environment).exit_code
        if code and is_unwatched:
            logger.warning("Snakemake said:\n%s", (work / "said").read_text(errors="replace"))
        _repeat_problems(work)
        if code:
            raise PerFlowError(
                f"the workflow failed with code {code}. No run is lost: "
                "mend the cause above, and run `perflow process` again."
            )
        consistency.reconcile(folder)  # which spares the next command that
        news = [line for name in MAINTENANCE for line in _lines(work, f"*/{name}.txt")]
        return Done(_lines(work, "*/published/*.txt"), news)
    finally:
        shutil.rmtree(work, ignore_errors=True)
