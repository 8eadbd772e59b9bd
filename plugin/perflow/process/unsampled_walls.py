"""Divides a rank's time in the kernel and asleep among call paths, as rows of path_walls."""

from collections import defaultdict
from collections.abc import Iterator

from perflow.process.thread_shares import RankShares
from perflow.process.time_breakdown import MOST_SCALE, RankTime
from perflow.store.schema import Row

_Place = tuple[int | None, str | None, bool]  # a path, a wait, and whether it is the rank's work


def _sampled(shares: RankShares, state: str, most_s: float) -> dict[_Place, float]:
    places: dict[_Place, float] = defaultdict(float)
    for wall in shares.walls:
        if wall.state == state:
            places[wall.path_id, wall.wait, wall.category not in ("mpi", "spin")] += wall.wall_s
    scale = min(MOST_SCALE, most_s / (sum(places.values()) or 1))
    return {place: seconds * scale for place, seconds in places.items()}


def _paused(shares: RankShares, state: str, most_s: float) -> dict[_Place, float]:
    """A pause is a long call that `waits` timed, in which its thread slept or was in the kernel."""
    scale = max(0.0, most_s) / (sum(shares.pauses.values()) or 1)
    places: dict[_Place, float] = defaultdict(float)
    for (path, call), seconds in shares.pauses.items():
        wait = "timer" if "sleep" in (call or "") else "file"
        places[path, wait if state == "blocked" else None, True] += seconds * scale
    return places


def unsampled_walls(rank: RankTime, shares: RankShares) -> Iterator[Row]:
    """Pauses stand in where a state has no samples. What is left of either has no call path."""
    paused_s = sum(shares.pauses.values())
    for state, state_s, absent_s in (
        ("blocked", rank.asleep_s, rank.absent_s),
        ("system", rank.kernel_s, 0.0),
    ):
        places = _sampled(shares, state, max(0.0, state_s - absent_s))
        places = places or _paused(shares, state, min(paused_s, state_s))
        paused_s -= state_s
        row = {"rank": rank.rank, "state": state}
        for (path_id, wait, is_work), wall_s in places.items():
            if wall_s > 0:
                work_s = wall_s if is_work and path_id is not None else None
                yield row | {"path_id": path_id, "wait": wait, "wall_s": wall_s, "work_s": work_s}
        if (left_s := state_s - sum(places.values())) > 1e-9:
            yield row | {"wall_s": left_s}
