"""`perflow history --scaling`: one problem on more and more cores."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from perflow.analysis.compare.budget import Item, budget_of
from perflow.analysis.compare.history import Point, series_of
from perflow.analysis.query import Connection, fetch
from perflow.analysis.runs import runs_by_id
from perflow.errors import PerFlowError

# Of each size, the newest so many runs count, and the median one stands for them.
_RECENT = 5
_NOTABLE = 0.02


class OneSizeError(PerFlowError):
    """There is nothing to scale between."""


@dataclass(frozen=True)
class Size:
    cores: int
    ranks: int
    run_id: str
    elapsed_s: float
    speedup: float
    efficiency: float
    load_balance: float | None
    communication_efficiency: float | None
    parallel_efficiency: float | None
    computation_scaling: float | None  # the smallest size's useful time over this one's


@dataclass(frozen=True)
class Laggard:
    """`seconds` has one for each size. `lost_s` is at the largest, beside perfect scaling."""

    name: str
    kind: str
    lost_s: float
    seconds: list[float]


@dataclass(frozen=True)
class Scaling:
    app: str
    arguments: list[str] | None
    sizes: list[Size]
    laggards: list[Laggard]


@dataclass(frozen=True)
class _Use:
    cores: int | None
    useful_s: float | None
    load_balance: float | None
    communication_efficiency: float | None
    parallel_efficiency: float | None


def _typical(points: list[Point]) -> Point:
    recent = points[-_RECENT:]
    middle_s = median(point.elapsed_s for point in recent)
    return min(recent, key=lambda point: abs(point.elapsed_s - middle_s))


def _laggards(connection: Connection, sizes: list[Size]) -> list[Laggard]:
    seconds: dict[Item, list[float]] = defaultdict(lambda: [0.0] * len(sizes))
    for place, size in enumerate(sizes):
        budget = budget_of(connection, runs_by_id(connection, [size.run_id])[0])
        leaves = ((("function", frames[-1]), spent) for frames, spent in budget.paths.items())
        for item, spent in (*budget.items.items(), *leaves):
            seconds[item][place] += spent
    ideal = sizes[0].cores / sizes[-1].cores
    found = [Laggard(name, kind, s[-1] - ideal * s[0], s) for (kind, name), s in seconds.items()]
    notable = (each for each in found if each.lost_s > _NOTABLE * sizes[-1].elapsed_s)
    return sorted(notable, key=lambda each: -each.lost_s)


def scaling(connection: Connection, app: str, user: str, like: str | None) -> Scaling:
    series = series_of(connection, app, user, like)
    arguments, digest = series[0][-1].arguments, series[0][-1].arguments_digest
    points = [_typical(each) for each in series if each[0].arguments_digest == digest]
    uses = [fetch(connection, _Use, "use_of_cores", run=point.run_id)[0] for point in points]
    pairs = sorted(
        ((use.cores or point.ranks, point, use) for point, use in zip(points, uses, strict=True)),
        key=lambda each: (each[0], each[1].ranks),
    )
    if pairs[0][0] == pairs[-1][0]:
        raise OneSizeError(
            f"the runs of {app} with these arguments all kept {pairs[0][0]} cores busy. Run it "
            "with more or fewer ranks or threads."
        )
    base_cores, base, base_use = pairs[0]
    sizes = [
        Size(
            cores,
            point.ranks,
            point.run_id,
            point.elapsed_s,
            base.elapsed_s / point.elapsed_s,
            base.elapsed_s * base_cores / (point.elapsed_s * cores),
            use.load_balance,
            use.communication_efficiency,
            use.parallel_efficiency,
            base_use.useful_s / use.useful_s if base_use.useful_s and use.useful_s else None,
        )
        for cores, point, use in pairs
    ]
    return Scaling(app, arguments, sizes, _laggards(connection, sizes))
