"""Runs the programs that packages are made with."""

import os
import shutil
import subprocess
from pathlib import Path

from perflow.errors import PerFlowError

_SOURCES = {
    "dpkg-deb": "the package dpkg",
    "rpmbuild": "the package rpm on Debian, or rpm-build on Red Hat and SUSE",
    "micromamba": "micromamba, which fetches the packages' own Python from conda-forge",
    "strip": "the package binutils",
    "tar": "the package tar",
}


def require(*tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            raise PerFlowError(f"there is no {tool} on PATH. Install {_SOURCES[tool]}.")


def run_tool(*command: str | Path, **variables: str) -> None:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    result = subprocess.run(
        command,
        env=inherited | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        umask=0o022,
    )
    if result.returncode:
        raise PerFlowError(
            f"{Path(command[0]).name} failed, so no package is made. Check its access to its "
            f"package index, and the room in TMPDIR. It said:\n{result.stdout[-3000:].strip()}"
        )
