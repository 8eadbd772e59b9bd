"""Runs the packaged Snakemake workflow, in a working directory that is thrown away."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from perflow.errors import PerFlowError
from perflow.foreground import run_in_foreground
from perflow.resources import packaged
from perflow.store.paths import Store, make_folder

logger = logging.getLogger(__name__)


def _repeat_problems(logs: Path) -> None:
    for log in sorted(logs.glob("*/*.log")):
        for line in log.read_text(errors="replace").splitlines():
            if line and not line.startswith("INFO: "):
                logger.warning("%s", line.removeprefix("WARNING: ").removeprefix("ERROR: "))


def run_workflow(store: Store, arguments: Sequence[str]) -> list[str]:
    """`arguments` go to Snakemake. Returns the runs that were published."""
    # In the store, so that the nodes of a cluster executor see it.
    work = Path(tempfile.mkdtemp(dir=make_folder(store.own.prepare().work)))
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "--snakefile",
        str(packaged("workflows/Snakefile")),
    ]
    command += [
        "--directory",
        str(work),
        "--workflow-profile",
        str(packaged("workflows/profiles/default")),
    ]
    # Whoever passes arguments knows Snakemake, and wants to hear it.
    command += [] if arguments else ["--quiet", "rules", "host"]
    environment = os.environ | {
        "PERFLOW_STORE": str(store.root),
        "XDG_CACHE_HOME": str(work / "cache"),
    }
    try:
        code = run_in_foreground([*command, *arguments], environment).exit_code
        _repeat_problems(work / "logs")
        if code:
            raise PerFlowError(
                f"the workflow failed with code {code}. No run is lost: "
                "mend the cause above, and run `perflow process` again."
            )
        return [run for path in work.glob("published/*.txt") for run in path.read_text().split()]
    finally:
        shutil.rmtree(work, ignore_errors=True)
