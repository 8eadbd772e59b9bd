"""The list of trees that Hatchet's and Thicket's `from_literal` take, as JSON."""

import json
import sys
from typing import Any, BinaryIO

from perflow.analysis.stacks import Function, Stacks


def write_hatchet(stacks: Stacks, file: BinaryIO) -> None:
    names = ["time", *stacks.events, *(["wall"] if stacks.has_wall else [])]
    roots: list[dict[str, Any]] = []
    nodes: dict[tuple[int, Function], dict[str, Any]] = {}
    for cost in stacks.costs():
        values = dict(
            zip(names, [cost.cpu_us / 1e6, *cost.events, cost.wall_us / 1e6], strict=False)
        )
        siblings = roots
        for function in stacks.paths[cost.path_id]:
            if not (node := nodes.get((id(siblings), function))):
                frame = {"name": function[0], "type": "function", "module": function[1] or ""}
                metrics = {key: 0.0 for name in names for key in (name, f"{name} (inc)")}
                node = {"frame": frame, "metrics": metrics, "children": []}
                nodes[id(siblings), function] = node
                siblings.append(node)
            for name, value in values.items():
                node["metrics"][f"{name} (inc)"] += value
            siblings, leaf = node["children"], node
        for name, value in values.items():
            leaf["metrics"][name] += value
    deepest = max(map(len, stacks.paths.values()), default=0)
    sys.setrecursionlimit(sys.getrecursionlimit() + 2 * deepest)
    file.write(json.dumps(roots, separators=(",", ":")).encode())
