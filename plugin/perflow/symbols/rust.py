"""Demangles and shortens Rust's names. Neither mangling's hash of the build is kept."""

import re

from perflow.symbols.guarded_demangler import MAX_MANGLED, demangle_guarded

# The v0 mangling. A dot starts what LLVM appends to a function's copies and pieces.
_V0 = re.compile(r"(_R[CIMNXY]\w+)(?:\.[\w.]*)?", re.ASCII)
# The legacy mangling is C++'s, with escapes, and a last part that is the hash.
_LEGACY = re.compile(r"_ZN(\d[\w$.]*)17h[0-9a-f]{16}E(?:\.[\w.]*)?", re.ASCII)
_SIGNS = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))
_ESCAPE = re.compile(rf"\$(?:({'|'.join(_SIGNS)})|u([2-7][0-9a-f]))\$")
_PART_LENGTH = re.compile(r"\d{1,4}")

# Such as <Read as Score>::score, or sort::<u8>. No other language's names have either form.
_QUALIFIED_OR_GENERIC = re.compile(r"^<.*>::|::<")
_TOKEN = re.compile(r"(?P<arguments>(?:::|(?<=\w))<(?!impl ))|->|.", re.DOTALL)


def _legacy_path(mangled: str) -> str | None:
    parts, start = [], 0
    while length := _PART_LENGTH.match(mangled, start):
        start = length.end() + int(length[0])
        parts.append(re.sub(r"^_\$", "$", mangled[length.end() : start]).replace("..", "::"))
    if start != len(mangled):
        return None
    return _ESCAPE.sub(
        lambda sign: _SIGNS[sign[1]] if sign[1] else chr(int(sign[2], 16)), "::".join(parts)
    )


def demangle_rust(symbol: str) -> str | None:
    """None if it is not Rust's."""
    if legacy := _LEGACY.fullmatch(symbol):
        return _legacy_path(legacy[1]) or symbol
    if len(symbol) <= MAX_MANGLED and (v0 := _V0.fullmatch(symbol)):
        return demangle_guarded(v0[1]) or v0[1]
    return None


def shorten_rust(function: str) -> str | None:
    """Without its generic arguments. None unless its form shows that it is Rust's."""
    if not _QUALIFIED_OR_GENERIC.search(function):
        return None
    name, depth = "", 0  # of the brackets that are being left out
    for token in _TOKEN.finditer(function):
        if token["arguments"] or (depth and token[0] == "<"):
            depth += 1
        elif not depth:
            name += token[0]
        elif token[0] == ">":
            depth -= 1
    return name
