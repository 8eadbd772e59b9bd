"""A run's CPU time by module or by program, for `perflow report --by`."""

import sys
from collections import Counter
from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch, select
from perflow.analysis.scope import Scope, check_scope
from perflow.analysis.sources.observer import Program
from perflow.model.scripts import package_path


@dataclass(frozen=True)
class ModuleTime:
    module: str
    self_s: float
    total_s: float


@dataclass(frozen=True)
class _Stack:
    frames: list[str]
    modules: list[str | None]
    cpu_s: float


@dataclass(frozen=True)
class _Binary:
    module: str
    path: str


def _packages(connection: Connection, run: str) -> dict[str, str]:
    """A Python package's extensions, and the libraries that its wheel bundles, count as its own."""
    binaries = select(connection, _Binary, "FROM modules WHERE run_id = ? ORDER BY self_s", run)
    folders = {each.module: (package_path(each.path) or "").partition("/") for each in binaries}
    return {
        module: folder.removesuffix(".libs")
        for module, (folder, _, rest) in folders.items()
        if rest and folder != "lib-dynload"
    }


def by_module(connection: Connection, scope: Scope) -> list[ModuleTime]:
    check_scope(connection, scope)
    packages = _packages(connection, scope.run)
    own: Counter[str] = Counter()
    within: Counter[str] = Counter()
    for stack in fetch(connection, _Stack, "stacks", **vars(scope)):
        if modules := [packages.get(module, module) for module in stack.modules if module]:
            own.update({modules[-1]: stack.cpu_s})
            within.update(dict.fromkeys(modules, stack.cpu_s))
    times = (ModuleTime(name, own[name], total_s) for name, total_s in within.items() if total_s)
    return sorted(times, key=lambda each: (-each.self_s, -each.total_s, each.module))


def by_program(connection: Connection, scope: Scope) -> list[Program]:
    return fetch(connection, Program, "programs", run=scope.run, top=sys.maxsize)
