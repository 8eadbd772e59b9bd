"""Programs on each MPI, and the command that starts them on this machine alone."""

import pytest

from harness.apps import need

MPIS = ("openmpi", "mpich")
on_each_mpi = pytest.mark.parametrize("mpi", MPIS)
_WRAPPERS = {"c": "mpicc", "cpp": "mpicxx", "F90": "mpif90"}


def build(apps, mpi, source, *flags):
    name = "_".join([source.replace(".", "_"), mpi, *(flag.strip("-") for flag in flags)])
    compiler = f"{_WRAPPERS[source.rpartition('.')[2]]}.{mpi}"
    return apps.build(name, f"mpi/{source}", *flags, compiler=compiler)


def mpirun(mpi, ranks):
    options = ("--bind-to", "none") if mpi == "openmpi" else ("-iface", "lo")
    return need(f"mpirun.{mpi}"), *options, "-np", ranks
