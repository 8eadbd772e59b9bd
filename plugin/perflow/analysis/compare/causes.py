"""Splits the difference between two groups of budgets into causes that add up to it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean, variance

from perflow.analysis.compare.budget import IMBALANCE, Budget, Item
from perflow.model.attribution import Frames, answerable, responsible_function

NOISE = "noise"

_SIGMAS = 3
# No run repeats more closely than this: a part of the item, a part of the run, and seconds.
_LEAST_OWN, _LEAST_OF_RUN, _LEAST_S = 0.05, 0.02, 0.02
_MOST_FUNCTIONS = 40
# A part's change is put down to a function that has this much of it.
_LEAST_BLAMED = 0.4


@dataclass(frozen=True)
class Cause:
    """`noise_s` is the least change in it that would count."""

    name: str
    kind: str
    delta_s: float
    a_s: float
    b_s: float
    noise_s: float | None = None
    function: str | None = None
    ranks: list[int] = field(default_factory=list)


def _mean_paths(sides: Iterable[tuple[int, list[dict[Frames, float]]]]) -> dict[Frames, float]:
    sums: dict[Frames, float] = defaultdict(float)
    for sign, side in sides:
        for paths in side:
            for frames, seconds in paths.items():
                sums[frames] += sign * seconds / len(side)
    return sums


@dataclass(frozen=True)
class _Sides:
    a: list[Budget]
    b: list[Budget]

    def cause(self, item: Item, a: list[float], b: list[float]) -> Cause:
        """Given the item's seconds in each run."""
        kind, name = item
        spread = 0.0
        for values, budgets in ((a, self.a), (b, self.b)):
            sampling = fmean(
                max(0.0, v) * each.sample_s for v, each in zip(values, budgets, strict=True)
            )
            own_spread = variance(values) if len(values) > 1 else 0
            spread += max(sampling if kind == "function" else 0, own_spread) / len(values)
        # A lone run is taken to vary as the group that it is compared with does.
        if min(len(a), len(b)) == 1 < max(len(a), len(b)):
            spread += variance(a if a[1:] else b)
        elapsed_s = fmean(each.elapsed_s for each in self.a)
        least_s = max(_LEAST_OWN * fmean(a), _LEAST_OF_RUN * elapsed_s, _LEAST_S)
        noise_s = max(_SIGMAS * math.sqrt(spread), least_s)
        return Cause(name, kind, fmean(b) - fmean(a), fmean(a), fmean(b), noise_s)

    def of_items(self) -> Iterator[Cause]:
        for item in sorted({item for each in (*self.a, *self.b) for item in each.items}):
            cause = self.cause(
                item, *([each.items.get(item, 0) for each in side] for side in (self.a, self.b))
            )
            if item == IMBALANCE:
                excess = _mean_paths(
                    [(-1, [e.excess for e in self.a]), (1, [e.excess for e in self.b])]
                )
                worst = max(
                    self.b if cause.delta_s > 0 else self.a, key=lambda e: e.items.get(item, 0)
                )
                blamed = responsible_function(excess, sign=1 if cause.delta_s > 0 else -1)
                cause = replace(cause, function=blamed[0] if blamed else None, ranks=worst.busiest)
            elif cause.delta_s:
                sides = [
                    (sign, [e.places.get(item, {}) for e in side])
                    for sign, side in ((-1, self.a), (1, self.b))
                ]
                blamed = responsible_function(
                    _mean_paths(sides), sign=1 if cause.delta_s > 0 else -1
                )
                if blamed and blamed[1] / cause.delta_s >= _LEAST_BLAMED:
                    cause = replace(cause, function=blamed[0])
            yield cause

    def of_functions(self) -> Iterator[Cause]:
        deltas = _mean_paths([(-1, [e.paths for e in self.a]), (1, [e.paths for e in self.b])])
        # A function that only one side has may be inlined in the other. So it counts as its caller
        # until the change is known to be real, and only then may lend it its name.
        seen = [
            {name for each in side for frames in each.paths for name in frames}
            for side in (self.a, self.b)
        ]
        shared = seen[0] & seen[1]
        members = defaultdict(list)
        for frames in deltas:
            members[tuple(name for name in frames if name in shared) or frames].append(frames)
        left = {common: sum(deltas[frames] for frames in own) for common, own in members.items()}
        for _ in range(_MOST_FUNCTIONS):
            if not (blamed := responsible_function(left)):
                return
            taken = [common for common in left if blamed[0] in answerable(common)]
            paths = {frames: deltas[frames] for common in taken for frames in members[common]}
            taken_s = sum(left.pop(common) for common in taken)
            name, _ = responsible_function(paths, of_s=taken_s) or blamed
            cause = self.cause(
                ("function", name),
                *(
                    [sum(each.paths.get(frames, 0) for frames in paths) for each in side]
                    for side in (self.a, self.b)
                ),
            )
            yield replace(cause, function=name)


def find_causes(a: list[Budget], b: list[Budget]) -> list[Cause]:
    """The largest first. The last is all that is within its noise."""
    sides = _Sides(a, b)
    found = [
        c for c in (*sides.of_items(), *sides.of_functions()) if abs(c.delta_s) > (c.noise_s or 0)
    ]
    a_s = fmean(each.elapsed_s for each in a) - sum(cause.a_s for cause in found)
    b_s = fmean(each.elapsed_s for each in b) - sum(cause.b_s for cause in found)
    return [
        *sorted(found, key=lambda cause: -abs(cause.delta_s)),
        Cause(NOISE, NOISE, b_s - a_s, a_s, b_s),
    ]
