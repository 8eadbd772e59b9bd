"""What kind of work a call path is: compute, mpi, io or spin."""

import re
from functools import lru_cache

_MPI_MODULE = re.compile(
    r"lib(mpi(ch|fort|cxx|_\w+|ch\w+)?|open-(pal|rte)|pmix|uc[pstm]|fabric)\.so|mca_\w+\.so"
)
_MPI_FUNCTION = re.compile(r"P?MPI_[A-Z][a-z_0-9]+")
_C_LIBRARIES = ("libc.so", "libpthread.so")
_IO_FUNCTION = re.compile(
    r"_*(libc_)?(p?(read|write)v?|f(read|write|open|close|flush|seeko?|gets|puts|sync|datasync)"
    r"|open(at)?|creat|close|lseek|[fl]?stat(at|x)?|v?f?(printf|scanf)|puts|getdelim|readdir"
    r"|mkdir|unlink(at)?|rename(at)?|ftruncate|sendfile)(64)?(_unlocked|_chk|_nocancel)?"
    r"|_IO_(new_)?(file_\w+|f(read|write|open|close|flush|gets|puts))"
)
_FORTRAN_IO = re.compile(r"_gfortran_(st_|transfer_)\w+")
_OPENMP_RUNTIMES = ("libgomp.so", "libomp.so", "libiomp5.so")


@lru_cache(maxsize=1 << 16)
def category_below(above: str, function: str, module: str) -> str:
    """The category of a frame whose caller's is `above`."""
    if above == "mpi" or _MPI_MODULE.fullmatch(module) or _MPI_FUNCTION.fullmatch(function):
        return "mpi"
    in_libc = module in _C_LIBRARIES
    if above == "io" or _FORTRAN_IO.fullmatch(function):
        return "io"
    if in_libc and _IO_FUNCTION.fullmatch(function):
        return "io"
    # Time in an OpenMP runtime itself is waiting. What it calls in the program is work again.
    if module in _OPENMP_RUNTIMES or function == "blas_thread_server":
        return "spin"
    return "spin" if above == "spin" and (in_libc or module == "[vdso]") else "compute"
