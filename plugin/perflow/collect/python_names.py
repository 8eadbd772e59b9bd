"""Gives a Python function the name and the module that it keeps when its environment moves."""

import os
import re
import stat
from contextlib import suppress
from functools import lru_cache

from perflow.model.scripts import package_path

_LARGEST_SOURCE = 16 << 20
_CELL = re.compile(r".*/ipykernel_\d+/\d+\.py|<ipython-input-.*>")
_STATEMENT = re.compile(
    r"([ \t]*)(?:async\s+)?(?:(def|class)\s+(\w+)\s*[(:]|(?:if|elif|for|while|with|except)\b"
    r"|(?:else|try|finally):)"
)
_MOST_DECORATOR_LINES = 50


def _dotted_module(file: str) -> str | None:
    """Of an installed file, or of one in the standard library."""
    if frozen := re.fullmatch(r"<frozen (\S+)>", file):
        return frozen[1]
    path = package_path(file)
    return path and path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def module_of(file: str) -> str:
    """Its package, or if it is the user's own, a name that model.scripts.is_own_script knows."""
    if dotted := _dotted_module(file):
        return dotted.partition(".")[0]
    if _CELL.fullmatch(file):
        return "<notebook>"
    if file.startswith("<") and file.endswith(">"):
        return file if re.fullmatch(r"<[\w-]+>", file) else "<string>"
    folder, name = os.path.split(file)
    if name in ("__init__.py", "__main__.py"):
        return f"{os.path.basename(folder)}/{name}"
    return name if name.endswith(".py") else f"./{name}"


@lru_cache(maxsize=1024)
def _source_lines(file: str) -> list[str]:
    with suppress(OSError, ValueError):
        if stat.S_ISREG(os.stat(file).st_mode):
            with open(file, encoding="utf-8-sig", errors="replace") as source:
                return source.read(_LARGEST_SOURCE).split("\n")
    return []


def _scopes(name: str, file: str, first_line: int) -> str:
    """The classes and functions around a function, by the indentation of its source.

    Parsing each file would be exact, but takes seconds for a large package, while srun waits.
    """
    lines = _source_lines(file)
    start = lines[max(0, first_line - 1) : first_line + _MOST_DECORATOR_LINES]
    found = (match[3] for match in map(_STATEMENT.match, start) if match and match[2])
    if not start or not (name.startswith("<") or next(found, None) == name):
        return ""  # it is gone, or has been edited
    scopes, indent = "", len(start[0]) - len(start[0].lstrip())
    for number in range(first_line - 2, -1, -1):
        if not indent:
            break
        if (match := _STATEMENT.match(lines[number])) and len(match[1]) < indent:
            indent = len(match[1])
            scopes = {"def": f"{match[3]}.<locals>.", "class": f"{match[3]}."}.get(
                match[2], ""
            ) + scopes
    return scopes


def function_of(name: str, file: str, first_line: int, minor: int) -> str:
    """Its qualified name, which code has had since 3.11. An imported module's body names that."""
    if name == "<module>":
        dotted = _dotted_module(file)
        return f"<module {dotted}>" if dotted else name
    return name if minor >= 11 else _scopes(name, file, first_line) + name
