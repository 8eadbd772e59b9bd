"""Both sides of a comparison in one call tree, whose root is the elapsed time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.analysis.compare.budget import IMBALANCE, Budget
from perflow.analysis.flame import Tree, grow_tree
from perflow.model.attribution import Frames


@dataclass(frozen=True)
class TwoSides:
    """Each node's own wall seconds in A and in B."""

    tree: Tree
    a: list[float]
    b: list[float]


def _paths(budget: Budget) -> Iterator[tuple[Frames, float]]:
    """What the busiest ranks compute beyond the rest goes back to its own paths."""
    yield from budget.paths.items()
    yield from budget.excess.items()
    for (kind, name), seconds in budget.items.items():
        places = budget.places.get((kind, name), {})
        yield from (((*frames, f"[{name}]"), spent_s) for frames, spent_s in places.items())
        if (kind, name) != IMBALANCE:
            left_s = seconds - sum(places.values())
            yield ("[MPI]", name) if kind == "mpi" else (f"[{name}]",), left_s


def both_sides(a: list[list[Budget]], b: list[list[Budget]]) -> TwoSides:
    """A side is a sum of groups, and a group the mean of its runs."""
    seconds: dict[Frames, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for side, groups in enumerate((a, b)):
        for group in groups:
            for frames, spent_s in (path for budget in group for path in _paths(budget)):
                seconds[frames][side] += spent_s / len(group)
    tree, nodes = grow_tree(
        [([(name, None) for name in frames], "", max(0, *both)) for frames, both in seconds.items()]
    )
    sides = [0.0] * len(tree.parents), [0.0] * len(tree.parents)
    for node, both in zip(nodes, seconds.values(), strict=True):
        for own, spent_s in zip(sides, both, strict=True):
            own[node] += max(0.0, spent_s)
    return TwoSides(tree, *sides)
