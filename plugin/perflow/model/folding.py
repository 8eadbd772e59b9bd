"""Folds an interpreter's own frames away, so that their time is that of the script's function."""

import re
from functools import lru_cache
from typing import NamedTuple

from perflow.model.call_paths import CallPaths, Function
from perflow.model.scripts import GENERATED

SCRIPT_LANGUAGES = ("python", "r", "java")

_INTERPRETER = re.compile(r"(lib)?python[\d.]*[a-z]*(\.so)?|R|java|lib(R|jvm|jli)\.so")
# Where CPython is linked into another program, and the trampolines of its -X perf.
_ITS_FUNCTION = re.compile(r"_?Py([A-Z][A-Za-z]*)?_[A-Z]|py::")
_SYSTEM = re.compile(r"lib(c|pthread)\.so|ld-.*\.so")
# What an interpreter calls there for its own objects and locks. Its calls for the script stay.
_ITS_SYSTEM_CALL = re.compile(
    r"_*(libc_|int_)?(mem|w?str|wcs|wmem|malloc|calloc|realloc|c?free|sysmalloc|systrim|tcache"
    r"|unlink_chunk|tls_get_addr|update_get_addr|errno|pthread_(self|getspecific|mutex_unlock)"
    r"|sigsetjmp|sigjmp|\S+\.so\+)"
)


class Folded(NamedTuple):
    """A call path so far."""

    node: int = 0  # in the CallPaths
    # Until it has a script's frame: the node of just its frames that a program which embeds the
    # interpreter has written. They are all that is kept of its start.
    host: int | None = 0
    is_hidden: bool = False  # its last frame was folded into the one before


@lru_cache(maxsize=1 << 16)
def _is_interpreter(function: Function) -> bool:
    name, module = function
    return bool(_INTERPRETER.fullmatch(module or "") or _ITS_FUNCTION.match(name))


@lru_cache(maxsize=1 << 16)
def _is_system(function: Function, *, for_interpreter: bool) -> bool:
    name, module = function
    is_call = not for_interpreter or _ITS_SYSTEM_CALL.match(name)
    return bool(is_call and _SYSTEM.fullmatch(module or ""))


def fold(paths: CallPaths, above: Folded, functions: tuple[Function, ...], language: str) -> Folded:
    """Adds a frame, which has the functions that are inlined at its address."""
    if language in SCRIPT_LANGUAGES:
        node = above.node if above.host is None else above.host
        return Folded(paths.extend(node, functions), None)
    outer = functions[0]
    if above.host is not None:
        is_hosts = not (
            _is_interpreter(outer)
            or _is_system(outer, for_interpreter=False)
            or outer in (("_start", outer[1]), (GENERATED, GENERATED))
        )
        host = paths.extend(above.host, functions) if is_hosts else above.host
        return Folded(paths.extend(above.node, functions), host)
    if _is_interpreter(outer) or (above.is_hidden and _is_system(outer, for_interpreter=True)):
        return Folded(above.node, None, is_hidden=True)
    return Folded(paths.extend(above.node, functions), None)
