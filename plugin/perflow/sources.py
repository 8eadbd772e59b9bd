"""The sources of data. Each has a file of its own name in the `sources` folder of a stage.

A source needs a file only in the stages where it has work to do. CONTRIBUTING.md says what each of
those files defines.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

# A report shows their sections in this order.
SOURCES = (
    "gpus",
    "interpreters",
    "observer",
    "mpi",
    "openmp",
    "io",
    "heap",
    "markers",
    "probes",
    "valgrind",
    "trace",
)


@cache
def source_modules(stage: str) -> dict[str, ModuleType]:
    """The modules in perflow.STAGE.sources, by their source's name."""
    names = {source: f"perflow.{stage}.sources.{source}" for source in SOURCES}
    return {source: import_module(name) for source, name in names.items() if find_spec(name)}
