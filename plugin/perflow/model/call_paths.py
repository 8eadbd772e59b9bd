"""A run's call paths by function, where the node files have them by address."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from perflow.model.categories import CATEGORIES, category_below, is_gpu_driver, is_yield, mpi_call
from perflow.model.spool_layout import names_of
from perflow.model.sums import Integers
from perflow.resources import RUNTIME_NAME, library_names

Function = tuple[str, str | None]  # its name and module; a marker has no module

UNKNOWN: Function = ("[unknown]", "[unknown]")
UNNAMED_MPI_CALL = "[elsewhere in MPI]"
STATUS_NAMES = names_of("STACK_")

WRAPPERS = library_names()
_OVERHEAD: Function = ("[perflow]", RUNTIME_NAME)
_PROBE = "_thunk"  # what an instrumented function calls
# What the runtime calls in libc for itself. Any other call is one of the program's, passed on.
_OWN_LIBC_CALL = re.compile(
    r"_*(GI_+)?(mem|str|v?snprintf|sched_getcpu|dl_iterate_phdr|errno|libc\.so\+)"
)


def state_mark(state: str, wait: str | None) -> str | None:
    """The last frame of a stack in wall time, unless it was running in user mode."""
    if state == "blocked":
        return f"[blocked: {wait}]" if wait else "[blocked]"
    return "[kernel]" if state == "system" else None


def _is_own_call(function: Function) -> bool:
    name, module = function
    return module == "[vdso]" or (module == "libc.so" and bool(_OWN_LIBC_CALL.match(name)))


@dataclass(frozen=True)
class CallPath:
    """Outermost first. `categories` has each frame's, and the last is the path's."""

    functions: list[Function]
    categories: list[str]
    status: str | None


class CallPaths:
    def __init__(self) -> None:
        self._nodes: dict[tuple[int, Function], int] = {}
        self._links: list[tuple[int, Function, str]] = [(0, UNKNOWN, "compute")]
        self._spinning: dict[int, int] = {}
        self._ids: dict[tuple[int, int], int] = {}
        self._paths: list[tuple[int, int]] = []
        self._kinds = bytearray()

    def outside_wrappers(self, node: int) -> int:
        while self._links[node][1][1] in WRAPPERS:
            node = self._links[node][0]
        return node

    def wrapped_call(self, node: int) -> str | None:
        """The function of libc whose wrapper a node is in, if it is in one."""
        name = None
        while self._links[node][1][1] in WRAPPERS:
            node, (name, _), _ = self._links[node]
        return name

    def extend(self, node: int, functions: tuple[Function, ...]) -> int:
        """Node 0 is the root.

        A wrapper of PerFlow's is left out once it has passed a call on, and all that it does for
        itself is one frame.
        """
        for found in functions:
            function, caller = found, self._links[node][1]
            is_ours = found[1] in WRAPPERS or (caller[1] == RUNTIME_NAME and _is_own_call(found))
            if not is_ours:
                node = self.outside_wrappers(node)
            elif caller == _OVERHEAD:
                continue
            elif found[1] == RUNTIME_NAME and (caller[1] in WRAPPERS or found[0].endswith(_PROBE)):
                function = _OVERHEAD
            child = self._nodes.setdefault((node, function), len(self._links))
            if child == len(self._links):
                _, (_, module_above), above = self._links[node]
                category = category_below(above, function[0], function[1] or "", module_above or "")
                self._links.append((node, function, category))
            node = child
        return node

    def spinning(self, node: int) -> int:
        """The same path, for the time in which its last function is in a spin loop."""
        parent, function, category = self._links[node]
        if category != "compute" or not node:
            return node
        if node not in self._spinning:
            self._spinning[node] = len(self._links)
            self._links.append((parent, function, "gpu" if is_gpu_driver(function[1]) else "spin"))
        return self._spinning[node]

    def path_id(self, node: int, status: int) -> int:
        path = self._ids.setdefault((node, status), len(self._paths))
        if path == len(self._paths):
            self._paths.append((node, status))
            _, (name, _), category = self._links[node]
            self._kinds.append(2 * CATEGORIES.index(category) + is_yield(name))
        return path

    def kinds_of(self, paths: Integers) -> tuple[Integers, Integers]:
        """Each one's place in CATEGORIES, and 1 where it ends in sched_yield."""
        kinds = np.frombuffer(self._kinds, np.uint8)[paths].astype(np.int64)
        return kinds >> 1, kinds & 1

    def category_of(self, path: int) -> str:
        return CATEGORIES[self._kinds[path] >> 1]

    def mpi_call_of(self, path: int) -> str:
        """The outermost MPI function of a path in MPI, by its C name."""
        node, call = self._paths[path][0], UNNAMED_MPI_CALL
        while self._links[node][2] == "mpi":
            node, (name, _), _ = self._links[node]
            call = mpi_call(name) or call
        return call

    def tree(self) -> list[tuple[int, Function, str]]:
        """By node: its parent, its function and its category."""
        return self._links

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, path: int) -> CallPath:
        node, status = self._paths[path]
        functions, categories = [], []
        while node:
            node, function, category = self._links[node]
            functions.append(function)
            categories.append(category)
        name = STATUS_NAMES.get(status)
        if name in ("truncated", "incomplete") or not functions:
            functions.append((f"[{name}]", None))
            categories.append("compute")
        return CallPath(functions[::-1], categories[::-1], name)

    def __iter__(self) -> Iterator[CallPath]:
        """In the order of their ids."""
        return map(self.__getitem__, range(len(self)))
