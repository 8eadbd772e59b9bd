"""A run's call paths by function, where the node files have them by address."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.collect.layout import CONSTANTS
from perflow.process.categories import category_below

Function = tuple[str, str | None]  # its name and module; a marker has no module

UNKNOWN: Function = ("[unknown]", "[unknown]")
STATUS_NAMES = {
    number: name.removeprefix("STACK_").lower()
    for name, number in CONSTANTS.items()
    if name.startswith("STACK_")
}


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
        self._paths: dict[tuple[int, int], int] = {}

    def extend(self, node: int, functions: tuple[Function, ...]) -> int:
        """Node 0 is the root."""
        for function in functions:
            child = self._nodes.setdefault((node, function), len(self._links))
            if child == len(self._links):
                category = category_below(self._links[node][2], function[0], function[1] or "")
                self._links.append((node, function, category))
            node = child
        return node

    def path_id(self, node: int, status: int) -> int:
        return self._paths.setdefault((node, status), len(self._paths))

    def __len__(self) -> int:
        return len(self._paths)

    def __iter__(self) -> Iterator[CallPath]:
        """In the order of their ids."""
        for node, status in self._paths:
            functions, categories = [], []
            while node:
                node, function, category = self._links[node]
                functions.append(function)
                categories.append(category)
            name = STATUS_NAMES.get(status)
            if name in ("truncated", "incomplete"):
                functions.append((f"[{name}]", None))
                categories.append("compute")
            yield CallPath(functions[::-1], categories[::-1], name)
