"""Programs on each MPI, and the command that starts them on this machine alone."""

import os

import pytest

from harness.apps import ROOT, need

MPIS = ("openmpi", "mpich")
on_each_mpi = pytest.mark.parametrize("mpi", MPIS)
# Those of .cache/mpi. With +abi, a program is built for the standard's ABI. scripts/mpis has more.
OTHER_MPIS = os.environ.get("OTHER_MPIS", "mpich-5+abi").split()
on_every_mpi = pytest.mark.parametrize("mpi", [*MPIS, *OTHER_MPIS])
_WRAPPERS = {"c": "mpicc", "cpp": "mpicxx", "F90": "mpif90"}


def _prefix(mpi):
    prefix = ROOT / ".cache/mpi" / mpi.removesuffix("+abi")
    if not (prefix / "bin/mpirun").exists():
        pytest.skip(f"conda-forge's {prefix.name} is not installed")
    return prefix


def build(apps, mpi, source, *flags):
    name = "_".join([source.replace(".", "_"), mpi, *(flag.strip("-") for flag in flags)])
    if mpi in MPIS:
        compiler = f"{_WRAPPERS[source.rpartition('.')[2]]}.{mpi}"
        return apps.build(name, f"mpi/{source}", *flags, compiler=compiler)
    # Their own wrappers want compilers that are not installed.
    prefix = _prefix(mpi)
    flags += f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"
    flags += ("-DMPI_ABI", "-lmpi_abi") if mpi.endswith("+abi") else ("-lmpi",)
    return apps.build(name, f"mpi/{source}", *flags, "-Wl,--allow-shlib-undefined")


def mpirun(mpi, ranks):
    options = ("--bind-to", "none") if mpi.startswith("openmpi") else ("-iface", "lo")
    if mpi in MPIS:
        return need(f"mpirun.{mpi}"), *options, "-np", ranks
    prefix = _prefix(mpi)
    settings = "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo", "UCX_TLS=self,sm"
    if mpi.startswith("intel"):
        settings += f"I_MPI_ROOT={prefix}", "I_MPI_FABRICS=shm", "I_MPI_PIN=0"
    return "env", *settings, prefix / "bin/mpirun", *options, "-np", ranks
