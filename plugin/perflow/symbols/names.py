"""Demangles names, and normalizes them so that they stay the same across rebuilds."""

import ctypes
import os
import re
from functools import cache, lru_cache

# The program's own function says more than the memcpy or sin that it calls in one of these.
SYSTEM_MODULES = ("libc.so", "libm.so", "libpthread.so", "libstdc++.so", "[vdso]", "[unknown]")

_JDK_PACKAGE = re.compile(r"(javax?|jdk|sun)\.(?!so$)[\w.]+")

# What compilers append to a function's copies and pieces.
_CLONE = re.compile(
    r"\.(?:cold|constprop|isra|part|lto_priv|localalias|llvm|__uniq|specialized)\b(?:\.\d+)?"
)
_FORTRAN_MODULE = re.compile(
    r"__([a-z]\w*?)_MOD_(\w+)"  # gfortran
    r"|_QM([a-z][a-z0-9_]*)P([a-z][a-z0-9_]*)"  # flang
    r"|([a-z]\w*?)_mp_([a-z]\w*)_"  # Intel
)
# Longer ones are no compiler's, and the demangler recurses on them.
_MAX_MANGLED = 8192


@cache
def _libstdcxx() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
    library.__cxa_demangle.restype = ctypes.c_void_p
    return library


def _demangle_cxx(name: str) -> str:
    library = _libstdcxx()
    if not library or len(name) > _MAX_MANGLED:
        return name
    result = library.__cxa_demangle(name.encode(), None, None, ctypes.byref(ctypes.c_int()))
    if not result:
        return name
    text = ctypes.string_at(result).decode(errors="replace")
    library.free(ctypes.c_void_p(result))
    return text


@lru_cache(maxsize=1 << 16)
def demangle(symbol: str) -> str:
    """A function's pieces and copies get its own name. An OpenMP region keeps its suffix."""
    name, dot, suffix = _CLONE.sub("", symbol.partition("@")[0].removeprefix("__GI_")).partition(
        "."
    )
    if suffix.isdecimal():  # a nested function, numbered by the compiler
        dot = suffix = ""
    if name.startswith("_Z"):
        name = _demangle_cxx(name)
    elif match := _FORTRAN_MODULE.fullmatch(name):
        name = "::".join(part for part in match.groups() if part)
    return name + dot + suffix or symbol


def is_system_module(module: str | None) -> bool:
    return module in SYSTEM_MODULES or bool(module and _JDK_PACKAGE.fullmatch(module))


def module_name(path: str) -> str:
    """libmpi.so for libmpi.so.40.30.4, and libc.so for libc-2.17.so."""
    name = os.path.basename(path)
    match = re.fullmatch(r"(.+?)\.so(?:\.[\w-]+)*", name)
    if not match:
        return name
    stem = re.sub(r"\.(?:cpython-\w+-[\w-]+|abi3)$", "", match[1])
    # A version after a dash, or the hash that a wheel adds to a library that it bundles.
    return (
        re.sub(r"(?<=.)(?:-r?\d+(?:\.\d+)+(?:\.dev)?|-[0-9a-f]{8}(?:\.\d+)*(?:\.dev)?)+$", "", stem)
        + ".so"
    )


@lru_cache(maxsize=1 << 16)
def short_name(function: str) -> str:
    """A C++ name without its result, template arguments and parameters, for a narrow column."""
    # Python and Java have names such as f.<locals>.g, and R has such as [<-.
    if "(" not in function and ("<" not in function or re.search(r"(^|\.)<|<-", function)):
        return function
    # These hold brackets and spaces that are part of the name.
    pieces = re.split(
        r"(\(anonymous namespace\)|operator(?:\(\)|[<>=-]+| [\w:]+(?:\[\])?)|\._omp_fn\.\d+$)",
        function,
    )
    name, depth = "", 0
    for position, piece in enumerate(pieces):
        if position % 2:
            name += "" if depth else piece
            continue
        for character in re.sub(r"\)(?: (?:const|volatile|&&?))+", ")", piece):
            depth += character in "(<"
            if not depth and character == " ":
                name = name if re.search(r"operator[<>=-]+$", name) else ""
            elif not depth:
                name += character
            depth -= depth > 0 and character in ")>"
    return name or function
