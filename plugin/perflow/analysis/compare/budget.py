"""A run's elapsed time as a sum of items, seen from the ranks that the others wait for.

Every rank's parts add up to the run's time. A rank with less to do only has more waiting, so the
busiest ranks say why the run took so long. What they compute beyond the rest is the imbalance.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from statistics import fmean

from perflow.analysis.query import Connection, fetch
from perflow.analysis.runs import Run
from perflow.symbols.names import SYSTEM_MODULES, short_name

Frames = tuple[str, ...]
Item = tuple[str, str]  # its kind and name

IMBALANCE: Item = ("imbalance", "imbalance")
UNEXPLAINED: Item = ("unexplained", "unexplained")
_PARTS = {
    "spin_s": ("spin", "spinning"),
    "io_s": ("io", "I/O"),
    "system_s": ("system", "system"),
    "waiting_for_cpu_s": ("waiting_for_cpu", "waiting for a CPU"),
    "blocked_s": ("blocked", "blocked"),
}
# Of many ranks, this many on each side are read by call path.
_RANKS_READ = 64


@dataclass
class Budget:
    """`items` and `paths` add up to `elapsed_s`."""

    elapsed_s: float
    items: dict[Item, float] = field(default_factory=dict)
    paths: dict[Frames, float] = field(default_factory=dict)
    sample_s: float = 0  # what one sample of `paths` stands for
    busiest: list[int] = field(default_factory=list)
    excess: dict[Frames, float] = field(default_factory=dict)  # of the busiest over the rest


@dataclass(frozen=True)
class _Rank:
    rank: int
    busy_s: float
    compute_s: float
    mpi_s: float
    spin_s: float
    io_s: float
    system_s: float
    waiting_for_cpu_s: float
    blocked_s: float


@dataclass(frozen=True)
class _Path:
    frames: list[str]
    modules: list[str | None]
    wall_s: float
    samples: int


@dataclass(frozen=True)
class _Call:
    call: str
    wall_s: float


def _some(ranks: list[_Rank]) -> list[int]:
    return [rank.rank for rank in ranks[:: -(-len(ranks) // _RANKS_READ)]]


def _paths(
    connection: Connection, run: Run, ranks: list[_Rank], total_s: float
) -> tuple[dict[Frames, float], int]:
    """The ranks' own functions, scaled to `total_s`; and their samples."""
    rows = fetch(connection, _Path, "wall_by_path", run=run.run_id, ranks=_some(ranks))
    return _scaled(rows, total_s)


def _scaled(rows: list[_Path], total_s: float) -> tuple[dict[Frames, float], int]:
    scale = total_s / (sum(row.wall_s for row in rows) or 1)
    paths: dict[Frames, float] = defaultdict(float)
    for row in rows:
        pairs = zip(row.frames, row.modules, strict=True)
        own = tuple(name for name, module in pairs if module and module not in SYSTEM_MODULES)
        paths[own or tuple(row.frames[-1:])] += row.wall_s * scale
    return paths, sum(row.samples for row in rows)


def _calls(connection: Connection, run: Run, ranks: list[_Rank]) -> dict[Item, float]:
    total_s = fmean(rank.mpi_s for rank in ranks)
    calls = fetch(connection, _Call, "wall_by_call", run=run.run_id, ranks=_some(ranks))
    if not (timed_s := sum(call.wall_s for call in calls)):
        return {("mpi", "MPI"): total_s}
    return {("mpi", call.call): total_s * call.wall_s / timed_s for call in calls}


def mean_depth(budget: Budget) -> float:
    total_s = sum(budget.paths.values())
    return sum(len(frames) * spent_s for frames, spent_s in budget.paths.items()) / (total_s or 1)


def with_short_names(budget: Budget, *, leaves_only: bool) -> Budget:
    """As other profilers print them: without their parameters."""

    def shortened(paths: dict[Frames, float]) -> dict[Frames, float]:
        merged: dict[Frames, float] = defaultdict(float)
        for frames, seconds in paths.items():
            merged[tuple(map(short_name, frames[-1:] if leaves_only else frames))] += seconds
        return merged

    return replace(budget, paths=shortened(budget.paths), excess=shortened(budget.excess))


def budget_of(connection: Connection, run: Run) -> Budget:
    budget = Budget(run.elapsed_s or 0.0)
    if ranks := fetch(connection, _Rank, "rank_parts", run=run.run_id):
        busy = [rank.busy_s for rank in ranks]
        middle_s = min(max(busy), (max(busy) + fmean(busy)) / 2)
        busiest = [rank for rank in ranks if rank.busy_s >= middle_s]
        rest = [rank for rank in ranks if rank.busy_s < middle_s] or busiest
        most_s, usual_s = (fmean(rank.compute_s for rank in side) for side in (busiest, rest))
        usual_s = min(usual_s, most_s)
        budget.paths, samples = _paths(connection, run, rest, usual_s)
        budget.sample_s = usual_s / samples if samples else 0
        budget.items = {
            item: fmean(getattr(rank, part) for rank in busiest) for part, item in _PARTS.items()
        }
        budget.items |= _calls(connection, run, busiest) | {IMBALANCE: most_s - usual_s}
        if most_s > usual_s:
            budget.busiest = [rank.rank for rank in busiest]
            theirs = _paths(connection, run, busiest, most_s)[0]
            budget.excess = {
                frames: theirs.get(frames, 0) - budget.paths.get(frames, 0)
                for frames in theirs.keys() | budget.paths.keys()
            }
    elif rows := fetch(connection, _Path, "cpu_by_path", run=run.run_id):  # folded stacks
        total_s = min(budget.elapsed_s, run.cpu_s / max(1, run.ranks))
        budget.paths, samples = _scaled(rows, total_s)
        budget.sample_s = total_s / max(1, samples)
    budget.items[UNEXPLAINED] = (
        budget.elapsed_s - sum(budget.items.values()) - sum(budget.paths.values())
    )
    return budget
