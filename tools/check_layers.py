"""Checks that no folder of runtime/ includes or calls one above it. scripts/lint runs it."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from runtime_graph import Graph, read_graph

# From the bottom up. A source may use another source, if that makes no circle.
LAYERS = (
    *("include", "base", "grammar", "spool", "unwind", "interpreters", "process", "sampling"),
    *("calls", "signals", "limits", "sources", "preload"),
)
# A wrapper can be called before the runtime's constructor has run, and must then start it.
_ALLOWED_UPWARD = "pf_start"


def _folder(file: str) -> str:
    parts = file.split("/")
    return "/".join(parts[:2]) if parts[0] == "sources" else parts[0]


def _dependencies(runtime: Path, graph: Graph) -> Iterator[tuple[str, str, str]]:
    """Each has the file that depends, the file that it depends on, and how."""
    for path in sorted(runtime.glob("*/**/*.[chS]")):
        for header in re.findall(r'#include "([^"]+/[^"]+)"', path.read_text()):
            yield str(path.relative_to(runtime)), header, f"it includes {header}"
    for node in graph.nodes:
        for used in node.uses:
            if used.is_global and used.name != _ALLOWED_UPWARD:
                yield node.file, used.file, f"{node.name} uses {used.name}"


def layer_faults(runtime: Path, graph: Graph) -> list[str]:
    faults = set()
    among_sources: dict[str, set[str]] = defaultdict(set)
    for file, other, how in _dependencies(runtime, graph):
        layers = file.partition("/")[0], other.partition("/")[0]
        if unknown := [layer for layer in layers if layer not in LAYERS]:
            faults.add(f"{unknown[0]}/ is no layer. Add it to LAYERS in tools/check_layers.py.")
        elif LAYERS.index(layers[0]) < LAYERS.index(layers[1]):
            faults.add(f"{file}: {how}, which is in the higher layer {layers[1]}/.")
        elif layers == ("sources", "sources") and _folder(file) != _folder(other):
            among_sources[_folder(file)].add(_folder(other))
    try:
        graphlib.TopologicalSorter(among_sources).prepare()
    except graphlib.CycleError as error:
        faults.add(f"these sources use each other: {', '.join(sorted(set(error.args[1])))}.")
    return sorted(faults)


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "runtime"
    sys.exit("\n".join(layer_faults(folder, read_graph(folder))) or None)
