"""PerFlow's recipe for Spack 1.0 or later. It builds the checkout that it is in."""

from pathlib import Path

from spack.package import (
    Executable,
    Prefix,
    Spec,
    depends_on,
    mkdirp,
    requires,
    symlink,
    version,
)
from spack_repo.builtin.build_systems.generic import Package


class Perflow(Package):
    """A profiler for Slurm clusters: one flag on srun, and every run in SQL."""

    git = Path(__file__).resolve().parents[5].as_uri()

    version("main", branch="main")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cmake@3.18:", type="build")
    depends_on("python@3.11:+ctypes+sqlite3+ssl", type=("build", "run"))

    def install(self, spec: Spec, prefix: Prefix) -> None:
        """Spack has no DuckDB, Capstone or Symbolic for Python, so pip installs the wheels."""
        venv = prefix.libexec.perflow
        spec["python"].command("-m", "venv", venv)
        Executable(venv.bin.pip)("install", "--constraint", "site-config/requirements.lock", ".")
        mkdirp(prefix.bin)
        symlink(venv.bin.perflow, prefix.bin.perflow)
