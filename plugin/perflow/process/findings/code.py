"""Names the code that holds some seconds."""

from collections import defaultdict
from collections.abc import Iterable

from perflow.process.paths import CallPaths
from perflow.process.sharing import Floats
from perflow.process.sums import Integers
from perflow.symbols.names import SYSTEM_MODULES

_MOST = 0.6


def mean_by_path(ranks: list[list[tuple[Integers, Floats]]]) -> dict[int, float]:
    means: dict[int, float] = defaultdict(float)
    for pieces in ranks:
        for ids, seconds in pieces:
            for path, spent in zip(ids.tolist(), seconds.tolist(), strict=True):
                means[path] += spent / len(ranks)
    return means


def _own_functions(paths: CallPaths, path: int) -> list[str]:
    return [
        name for name, module in paths[path].functions if module and module not in SYSTEM_MODULES
    ]


def by_leaf(paths: CallPaths, seconds: dict[int, float]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for path, spent in seconds.items():
        for name in _own_functions(paths, path)[-1:]:
            sums[name] += spent
    return sums


def deepest_holder(
    paths: CallPaths, seconds: Iterable[tuple[int, float]]
) -> tuple[str, float] | None:
    """The innermost function with most of the seconds in and below it. Some may be negative."""
    within: dict[str, float] = defaultdict(float)
    depth: dict[str, float] = defaultdict(float)
    weight: dict[str, float] = defaultdict(float)
    for path, spent in seconds:
        for name, place in {name: i for i, name in enumerate(_own_functions(paths, path))}.items():
            within[name] += spent
            depth[name] += abs(spent) * place
            weight[name] += abs(spent)
    most = max(within.values(), default=0)
    if most <= 0:
        return None
    holders = [name for name, spent in within.items() if spent >= _MOST * most]
    name = max(holders, key=lambda name: depth[name] / weight[name])
    return name, within[name]
