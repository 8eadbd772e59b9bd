"""Demangles names, and normalizes them so that they stay the same across rebuilds."""

import os
import re
from functools import lru_cache

from perflow.symbols.cxx import demangle_cxx
from perflow.symbols.rust import demangle_rust, shorten_rust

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
# An OpenMP region of Intel's classic compilers, and of NVIDIA's. The others add a dotted suffix.
_REGION = re.compile(r"L_(\w+?)_\d+__(par_(?:region|loop)\d+)[\d_.]*|__nv_(\w+?)_(F\d+L\d+)_\d+_?")


@lru_cache(maxsize=1 << 16)
def demangle(symbol: str) -> str:
    """A function's pieces and copies get its own name. An OpenMP region keeps its suffix."""
    if rust := demangle_rust(symbol):
        return rust
    if region := _REGION.fullmatch(symbol):
        symbol = ".".join(part for part in region.groups() if part)
    name, dot, suffix = _CLONE.sub("", symbol.partition("@")[0].removeprefix("__GI_")).partition(
        "."
    )
    if suffix.isdecimal():  # a nested function, numbered by the compiler
        dot = suffix = ""
    if name.startswith("_Z"):
        name = demangle_cxx(name)
    elif match := _FORTRAN_MODULE.fullmatch(name):
        name = "::".join(part for part in match.groups() if part)
    return name + dot + suffix or symbol


def is_system_module(module: str | None) -> bool:
    return module in SYSTEM_MODULES or bool(module and _JDK_PACKAGE.fullmatch(module))


def is_unnamed(function: str, module: str | None) -> bool:
    return function.startswith(f"{module}+0x")


def module_name(path: str) -> str:
    """libmpi.so for libmpi.so.40.30.4, and libc.so for libc-2.17.so."""
    name = os.path.basename(path)
    match = re.fullmatch(r"(.+?)\.so(?:\.[\w-]+)*", name)
    if not match:
        return name
    stem = re.sub(r"\.(?:cpython-\w+-[\w-]+|abi3)$", "", match[1])
    # OpenBLAS adds its CPU, a p if it has threads, and its release: libopenblas_haswellp-r0.3.21.
    stem = re.sub(r"^(libopenblas(?:64_)?)\w*-r0\b.*", r"\1", stem)
    # A version after a dash, or the hash that a wheel adds to a library that it bundles.
    return (
        re.sub(r"(?<=.)(?:-r?\d+(?:\.\d+)+(?:\.dev)?|-[0-9a-f]{8}(?:\.\d+)*(?:\.dev)?)+$", "", stem)
        + ".so"
    )


@lru_cache(maxsize=1 << 16)
def short_name(function: str) -> str:
    """For a narrow column: without its result, template or generic arguments, and parameters."""
    if rust := shorten_rust(function):
        return rust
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
