"""A run's elapsed time as a sum of items, seen from the ranks that the others wait for.

Every rank's parts add up to the run's time. A rank with less to do only has more waiting, so the
busiest ranks say why the run took so long. What they compute beyond the rest is the imbalance.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from statistics import fmean

from perflow.analysis.query import Connection, execute, fetch, named_rows
from perflow.analysis.runs import Run
from perflow.model.attribution import Frames, own_frames, own_frames_outside_waits
from perflow.model.busiest import representatives, split_busiest
from perflow.symbols.names import short_name
from perflow.tables.verdicts import PART_COLUMNS, PARTS

Item = tuple[str, str]  # its kind and name

IMBALANCE: Item = ("imbalance", "imbalance")
STOLEN: Item = ("stolen", "taken by the virtual machine's host")
UNEXPLAINED: Item = ("unexplained", "unexplained")
# Compute is split by function and MPI by call. Each of the other parts is one item.
_WHOLE_PARTS = [part for part in PARTS if part.name not in ("compute", "mpi", "unexplained")]


@dataclass
class Budget:
    """`items` and `paths` add up to `elapsed_s`."""

    elapsed_s: float
    items: dict[Item, float] = field(default_factory=dict)
    paths: dict[Frames, float] = field(default_factory=dict)
    sample_s: float = 0  # what one sample of `paths` stands for
    busiest: list[int] = field(default_factory=list)
    excess: dict[Frames, float] = field(default_factory=dict)  # of the busiest over the rest
    # For the items of time blocked and in the kernel: their seconds by call path, where known.
    places: dict[Item, dict[Frames, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Rank:
    rank: int
    busy_s: float
    parts: dict[str, float]  # by column


@dataclass(frozen=True)
class _Path:
    frames: list[str]
    modules: list[str | None]
    wall_s: float
    samples: int


@dataclass(frozen=True)
class _Place:
    part: str
    frames: list[str]
    modules: list[str | None]
    wall_s: float


@dataclass(frozen=True)
class _Call:
    call: str
    wall_s: float


def _ranks(connection: Connection, run: Run) -> list[_Rank]:
    return [
        _Rank(
            row["rank"],
            row["busy_s"],
            {column: row[column] or 0.0 for column in (*PART_COLUMNS, "stolen_s")},
        )
        for row in named_rows(execute(connection, "rank_parts", run=run.run_id))
    ]


def _some(ranks: list[_Rank]) -> list[int]:
    return representatives([rank.rank for rank in ranks])


def _mean_s(ranks: list[_Rank], column: str) -> float:
    return fmean(rank.parts[column] for rank in ranks)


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
        paths[own_frames(row.frames, row.modules)] += row.wall_s * scale
    return paths, sum(row.samples for row in rows)


def _calls(connection: Connection, run: Run, ranks: list[_Rank]) -> dict[Item, float]:
    total_s = _mean_s(ranks, "mpi_s")
    calls = fetch(connection, _Call, "wall_by_call", run=run.run_id, ranks=_some(ranks))
    if not (timed_s := sum(call.wall_s for call in calls)):
        return {("mpi", "MPI"): total_s}
    return {("mpi", call.call): total_s * call.wall_s / timed_s for call in calls}


def _places(
    connection: Connection, run: Run, ranks: list[_Rank]
) -> dict[Item, dict[Frames, float]]:
    places: dict[Item, dict[Frames, float]] = defaultdict(lambda: defaultdict(float))
    chosen = _some(ranks)
    for row in fetch(connection, _Place, "wall_by_place", run=run.run_id, ranks=chosen):
        for part in (part for part in _WHOLE_PARTS if part.name == row.part):
            frames = own_frames_outside_waits(row.frames, row.modules)
            places[part.name, part.label][frames] += row.wall_s / len(chosen)
    return dict(places)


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
    if ranks := _ranks(connection, run):
        busiest, rest = split_busiest(ranks, lambda rank: rank.busy_s)
        rest = rest or busiest
        most_s, usual_s = _mean_s(busiest, "compute_s"), _mean_s(rest, "compute_s")
        usual_s = min(usual_s, most_s)
        budget.paths, samples = _paths(connection, run, rest, usual_s)
        budget.sample_s = usual_s / samples if samples else 0
        budget.items = {
            (part.name, part.label): _mean_s(busiest, part.column) for part in _WHOLE_PARTS
        }
        budget.items |= _calls(connection, run, busiest) | {IMBALANCE: most_s - usual_s}
        budget.places = _places(connection, run, busiest)
        if stolen_s := _mean_s(busiest, "stolen_s"):
            budget.items[STOLEN] = stolen_s
            budget.items["waiting_for_cpu", "waiting for a CPU"] -= stolen_s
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
