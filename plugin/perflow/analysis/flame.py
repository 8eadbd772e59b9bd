"""Call paths as one tree, cut down to the size that a page can hold."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field

from perflow.analysis.stacks import Function

MOST_NODES = 20_000
SMALL_CALLS: Function = ("[small calls]", None)


@dataclass
class Tree:
    """Node 0 is the root, and a node comes after its parent. `kinds` is each one's category."""

    parents: list[int] = field(default_factory=lambda: [0])
    functions: list[Function] = field(default_factory=lambda: [("all", None)])
    kinds: list[str] = field(default_factory=lambda: ["compute"])
    _children: dict[tuple[int, Function, str | None], int] = field(default_factory=dict)

    def child(self, parent: int, function: Function, kind: str) -> int:
        key = parent, function, kind if function == SMALL_CALLS else None
        node = self._children.setdefault(key, len(self.parents))
        if node == len(self.parents):
            self.parents.append(parent)
            self.functions.append(function)
            self.kinds.append(kind)
        elif self.kinds[node] != kind:  # it is whatever all below it are, or else compute
            self.kinds[node] = "compute"
        return node


def grow_tree(
    paths: Sequence[tuple[Sequence[Function], str, float]], most: int = MOST_NODES
) -> tuple[Tree, list[int]]:
    """From each path with its category and weight. Returns the node of each path too.

    Past `most` nodes, the lightest are gathered under their callers as SMALL_CALLS.
    """
    whole, weights = Tree(), [0.0]
    leaves = []
    for functions, kind, weight in paths:
        node = 0
        for function in functions:
            node = whole.child(node, function, kind)
            if node == len(weights):
                weights.append(0.0)
            weights[node] += weight
        leaves.append(node)
    if len(weights) <= most:
        return whole, leaves
    # A caller weighs no less than its callee, and a tie goes to the earlier node.
    kept = sorted(heapq.nlargest(most // 2, range(1, len(weights)), key=lambda n: (weights[n], -n)))
    tree, places = Tree(), {0: 0}
    for node in kept:
        places[node] = tree.child(
            places[whole.parents[node]], whole.functions[node], whole.kinds[node]
        )
    nodes = []
    for leaf, (_, kind, _) in zip(leaves, paths, strict=True):
        node = leaf
        while node not in places:
            node = whole.parents[node]
        nodes.append(places[node] if node == leaf else tree.child(places[node], SMALL_CALLS, kind))
    return tree, nodes
