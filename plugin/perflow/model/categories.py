"""Classifies a call path as compute, mpi, io or spin."""

import re
from functools import lru_cache

CATEGORIES = ("compute", "mpi", "io", "spin")

_MPI_MODULE = re.compile(
    r"lib(mpi(ch|fort|cxx|_\w+|ch\w+)?|open-(pal|rte)|pmix|uc[pstm]|fabric)\.so|mca_\w+\.so"
)
_MPI_FUNCTION = re.compile(r"P?MPI_[A-Z][a-z_0-9]+")
_C_LIBRARIES = ("libc.so", "libpthread.so")
_IO_FUNCTION = re.compile(
    r"_*(libc_|wrap_+)?(p?(read|write)v?"
    r"|f(read|write|open|close|flush|seeko?|gets|puts|sync|datasync)|f?(get|put)c|getline"
    r"|open(at)?|creat|close|lseek|[fl]?stat(at|x)?|(isoc\d+_)?v?f?(printf|scanf)|puts|getdelim"
    r"|readdir|mkdir|unlink(at)?|rename(at)?|ftruncate|sendfile)(64)?(_unlocked|_chk|_nocancel)?"
    r"|_IO_(new_)?(file_\w+|f?(get|put)c|f(read|write|open|close|flush|gets|puts))"
)
_FORTRAN_IO = re.compile(r"_gfortran_(st_|transfer_)\w+")
_OPENMP_RUNTIME = re.compile(r"lib(gomp|omp|iomp5)\.so")
_OPENBLAS = re.compile(r"lib(scipy_)?openblas.*\.so")
_SPINS = ("blas_thread_server", "exec_blas_async_wait", "pthread_spin_lock")


def is_yield(function: str) -> bool:
    """Most of the time of a loop around it is in the kernel, where no sample is taken."""
    return function.lstrip("_") == "sched_yield"


def mpi_call(function: str) -> str | None:
    """Its C name, if it is one of MPI's calls."""
    return function.removeprefix("P") if _MPI_FUNCTION.fullmatch(function) else None


@lru_cache(maxsize=1 << 16)
def category_below(above: str, function: str, module: str, module_above: str = "") -> str:
    """The category of a frame whose caller's is `above`."""
    if above == "mpi" or _MPI_MODULE.fullmatch(module) or _MPI_FUNCTION.fullmatch(function):
        return "mpi"
    in_libc = module in _C_LIBRARIES
    if above == "io" or _FORTRAN_IO.fullmatch(function):
        return "io"
    if (in_libc or module == "libperflow_io.so") and _IO_FUNCTION.fullmatch(function):
        return "io"
    # Time in an OpenMP runtime itself is waiting. What it calls in the program is work again.
    if _OPENMP_RUNTIME.fullmatch(module) or function in _SPINS or is_yield(function):
        return "spin"
    # In a stripped OpenBLAS, the idle loop is known by being what its threads start in.
    if module_above in _C_LIBRARIES and _OPENBLAS.fullmatch(module):
        return "spin"
    return "spin" if above == "spin" and (in_libc or module == "[vdso]") else "compute"
