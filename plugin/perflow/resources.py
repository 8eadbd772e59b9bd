"""The files that ship beside the Python code: libraries, C sources, workflows and templates."""

import re
from functools import cache
from pathlib import Path

import perflow
from perflow.errors import PerFlowError

RUNTIME_NAME = "libperflow_mpi_sampler.so"
OBSERVER_NAME = "perflow-observer"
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


@cache
def source_libraries() -> dict[str, str]:
    """The file names of the libraries that are beside the runtime, by their source's name."""
    table = packaged("runtime/sources.def").read_text()
    return dict(re.findall(r'(?m)^SOURCE\((\w+),.*?\.file = "([^"]+)"', table))


def source_library(source: str) -> Path:
    return packaged(f"lib/{source_libraries()[source]}")


def library_names() -> tuple[str, ...]:
    """Of all that may be preloaded."""
    return RUNTIME_NAME, *source_libraries().values()
