"""Demangles C++ names with libstdc++, within limits of time and memory."""

import ctypes
import re
from functools import cache

from perflow.symbols.guarded_demangler import MAX_MANGLED, demangle_guarded

# A name with few references to its earlier parts cannot grow much, so it needs no guard.
_BACK_REFERENCE, _HARMLESS_REFERENCES = re.compile(r"[ST][0-9A-Z]*_"), 8


@cache
def _libstdcxx() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
    library.__cxa_demangle.restype = ctypes.c_void_p
    return library


def _outer_names(name: str) -> str:
    """Up to its first template's arguments."""
    parts, rest = [], re.sub(r"^_Z[NKLZ]*(St)?", "", name)
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts) + "<…>" if parts else name


def demangle_cxx(name: str) -> str:
    library = _libstdcxx()
    if not library or len(name) > MAX_MANGLED or not name.isprintable():
        return name
    if len(_BACK_REFERENCE.findall(name)) >= _HARMLESS_REFERENCES:
        return demangle_guarded(name) or _outer_names(name)
    result = library.__cxa_demangle(name.encode(), None, None, ctypes.byref(ctypes.c_int()))
    if not result:
        return name
    text = ctypes.string_at(result).decode(errors="replace")
    library.free(ctypes.c_void_p(result))
    return text
