"""Divides a rank's time in the kernel and asleep among call paths, as rows of path_walls."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from perflow.process.thread_shares import RankShares
from perflow.process.time_breakdown import MOST_SCALE, RankTime
from perflow.store.schema import Row


class _Place(NamedTuple):
    path_id: int | None
    wait: str | None
    is_work: bool  # the rank's own
    is_fault: bool | None = None


def _sampled(shares: RankShares, state: str, most_s: float) -> dict[_Place, float]:
    places: dict[_Place, float] = defaultdict(float)
    for wall in shares.walls:
        if wall.state == state:
            is_work = wall.category not in ("mpi", "spin")
            places[_Place(wall.path_id, wall.wait, is_work, wall.is_fault)] += wall.wall_s
    scale = min(MOST_SCALE, most_s / (sum(places.values()) or 1))
    return {place: seconds * scale for place, seconds in places.items()}


def _paused(shares: RankShares, state: str, most_s: float) -> dict[_Place, float]:
    """A pause is a long call that `waits` timed, in which its thread slept or was in the kernel."""
    scale = max(0.0, most_s) / (sum(shares.pauses.values()) or 1)
    places: dict[_Place, float] = defaultdict(float)
    for (path, call), seconds in shares.pauses.items():
        wait = "timer" if "sleep" in (call or "") else "file"
        places[_Place(path, wait if state == "blocked" else None, is_work=True)] += seconds * scale
    return places


def unsampled_walls(rank: RankTime, shares: RankShares) -> Iterator[Row]:
    """Pauses stand in where a state has no samples. What is left of either has no call path."""
    paused_s = sum(shares.pauses.values())
    stays = sorted((wall for wall in shares.walls if wall.until_s), key=lambda w: w.until_s or 0)
    until_s = {(wall.state, wall.path_id, wall.wait): wall.until_s for wall in stays}
    for state, state_s, absent_s in (
        ("blocked", rank.asleep_s, rank.absent_s),
        ("system", rank.kernel_s, 0.0),
    ):
        places = _sampled(shares, state, max(0.0, state_s - absent_s))
        places = places or _paused(shares, state, min(paused_s, state_s))
        paused_s -= state_s
        row = {"rank": rank.rank, "state": state}
        for (path_id, wait, is_work, is_fault), wall_s in places.items():
            if wall_s > 0:
                work_s = wall_s if is_work and path_id is not None else None
                place = {"path_id": path_id, "wait": wait, "is_fault": is_fault}
                times = {"wall_s": wall_s, "work_s": work_s}
                yield row | place | times | {"until_s": until_s.get((state, path_id, wait))}
        if (left_s := state_s - sum(places.values())) > 1e-9:
            yield row | {"wall_s": left_s}
