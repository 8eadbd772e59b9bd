"""Sums the time in code without symbols, by library and by its nearest named caller."""

from collections import defaultdict
from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch
from perflow.analysis.scope import Scope
from perflow.symbols.libraries import library_title

_CALLERS = 3


@dataclass(frozen=True)
class Caller:
    function: str | None  # None where no caller has a name
    self_s: float


@dataclass(frozen=True)
class StrippedCode:
    library: str
    module: str
    self_s: float
    callers: list[Caller]


@dataclass(frozen=True)
class _Part:
    module: str
    caller: str | None
    self_s: float


def stripped_code(connection: Connection, scope: Scope, top: int) -> list[StrippedCode]:
    callers = defaultdict(list)
    for part in fetch(connection, _Part, "stripped_code", **vars(scope)):
        callers[part.module].append(Caller(part.caller, part.self_s))
    found = [
        StrippedCode(library_title(module), module, sum(c.self_s for c in own), own[:_CALLERS])
        for module, own in callers.items()
    ]
    return sorted(found, key=lambda each: -each.self_s)[:top]
