"""What a binary is to its user: a well-known library, installed software, or their own build."""

import re

_TITLES = {
    r"libfftw3\w*": "FFTW",
    r"lib(scipy_)?openblas\w*": "OpenBLAS",
    r"libmkl_\w+": "MKL",
    r"libblis\S*": "BLIS",
    r"libR?blas": "BLAS",
    r"libR?lapack": "LAPACK",
    r"libscalapack\S*": "ScaLAPACK",
    r"libhdf5\w*": "HDF5",
    r"libnetcdf\w*": "NetCDF",
    r"libpetsc\w*": "PETSc",
    r"libopen-(pal|rte)|mca_\w+": "Open MPI",
    r"libuc[pstm]": "UCX",
    r"lib(gomp|omp|iomp5)": "OpenMP",
    r"libz": "zlib",
    r"libcrypto": "OpenSSL",
    r"libc": "C library",
    r"libm": "math library",
}
# The system's folders, those in which sites keep software, and those of package managers.
_INSTALLED = re.compile(
    r"^/(usr|s?bin|lib\w*|opt|apps?|sw|software|cvmfs|nix|gnu|snap)/"
    r"|/(\w+-packages|[^/]*(conda|mamba|miniforge)[^/]*|\.pixi|spack|easybuild)/",
    re.IGNORECASE,
)


def library_title(module: str) -> str:
    """The name that people know it by, or else the module's own."""
    titles = (title for stem, title in _TITLES.items() if re.fullmatch(rf"({stem})\.so", module))
    return next(titles, module)


def is_own_build(path: str) -> bool:
    """Whether the user is likely to have compiled it, and so can compile it again."""
    return path.startswith("/") and not _INSTALLED.search(path)
