"""Runs Slurm's own commands."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from perflow.config import site_config
from perflow.errors import PerFlowError, explain

_CONFIG_TIMEOUT_S = 20


@dataclass(frozen=True)
class Cluster:
    name: str
    has_database: bool


def program(command: str) -> str:
    """The site's, else the one on PATH."""
    path = os.path.join(site_config()["slurm_bin"], command)
    return path if os.path.exists(path) else shutil.which(command) or path


def plain_environment() -> dict[str, str]:
    """A job's variables would shape a step that is started inside it, and a user's, the output."""
    dropped = ("SLURM_", "SRUN_", "SQUEUE_", "SACCT_", "SCONTROL_", "PERFLOW_", "LD_PRELOAD")
    kept = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(dropped) or key.startswith(("SLURM_CONF", "SLURM_JWT"))
    }
    return kept | {"SLURM_TIME_FORMAT": "%s", "OPENBLAS_NUM_THREADS": "1"}


def run_slurm(
    command: str, *arguments: str, timeout_s: float | None = 60
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [program(command), *arguments],
            env=plain_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout_s,
        )
    except subprocess.TimeoutExpired:
        raise PerFlowError(
            f"{command} gave no answer in {timeout_s} s. Is Slurm up? Try `scontrol ping`."
        ) from None
    except OSError as error:
        raise PerFlowError(f"{explain(error)}. Run this where Slurm's commands work.") from None


def answer_of(command: str, *arguments: str, timeout_s: float = 60) -> str:
    result = run_slurm(command, *arguments, timeout_s=timeout_s)
    if result.returncode:
        said = (result.stderr.strip() or result.stdout.strip()).rpartition("\n")[2]
        raise PerFlowError(f"{command} failed: {said.rstrip('.')}. Is Slurm up?")
    return result.stdout


def local_cluster() -> Cluster:
    text = answer_of("scontrol", "show", "config", timeout_s=_CONFIG_TIMEOUT_S)
    settings = dict(re.findall(r"^(\w+) += (.*)$", text, re.MULTILINE))
    storage = settings.get("AccountingStorageType", "")
    return Cluster(settings.get("ClusterName", ""), storage.endswith("slurmdbd"))
