"""The files that ship beside the Python code: libraries, C sources, workflows and templates."""

from pathlib import Path

import perflow
from perflow.errors import PerFlowError

RUNTIME_NAME = "libperflow_mpi_sampler.so"
# These two are always beside the runtime.
IO_NAME = "libperflow_io.so"
HEAP_NAME = "libperflow_heap.so"
LIBRARY_NAMES = (RUNTIME_NAME, IO_NAME, HEAP_NAME)
# Never preloaded: only an instrumented program links to it.
EARLY_NAME = "libperflow_early.so"


def packaged(relative: str) -> Path:
    """A real path, since compilers, Snakemake and the loader all need one."""
    # An editable install spreads the package over the checkout and site-packages.
    roots = [*map(Path, perflow.__path__), Path(__file__).parents[2]]
    for root in roots:
        if (root / relative).exists():
            return (root / relative).resolve()
    raise PerFlowError(f"this installation lacks {relative}. Install PerFlow again with pip.")


def runtime_library() -> Path:
    return packaged(f"lib/{RUNTIME_NAME}")


def io_library() -> Path:
    return packaged(f"lib/{IO_NAME}")


def heap_library() -> Path:
    return packaged(f"lib/{HEAP_NAME}")
