"""What every stage knows of scripts' frames: which are the user's, and what marks mean."""

import re
from dataclasses import dataclass
from functools import lru_cache

GENERATED = "[generated code]"  # a module, and the function in it that has no name
GARBAGE = "[garbage collection]"
COMPILING = "[JIT compilation]"
R_SCRIPT = "<script>"
NAMED_MODULE = -2  # in a node's answer to `perflow live`, the module of a NamedFrame
# Finds a module that is the user's Python or R. It is named by its file, and a package is not.
OWN_SCRIPT = r"\.py$|^<|^\./"
# Python's and R's functions that load a package.
IMPORTS = (("_find_and_load", "importlib"), ("loadNamespace", "base"))

_INSTALLED = re.compile(
    r".*/(?:site|dist)-packages/(?:[^/]+\.egg/)?(.+)|.*/lib(?:64)?/python3\.\d+t?/(.+)"
)


@dataclass(frozen=True, slots=True)
class NamedFrame:
    """A frame that has its name when it is collected."""

    language: str
    module: str
    function: str
    file: str | None = None
    line: int | None = None


def package_path(file: str) -> str | None:
    """An installed file's path from its package on, such as pandas/core/frame.py."""
    match = _INSTALLED.fullmatch(file)
    return (match[1] or match[2]) if match else None


@lru_cache(maxsize=4096)
def is_own_script(module: str | None) -> bool:
    return bool(module and re.search(OWN_SCRIPT, module))
