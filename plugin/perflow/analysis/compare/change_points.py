"""Finds where a series of times moves to a new level, and stays there."""

import math
from collections.abc import Sequence

import numpy as np

_LEAST_RUNS = 2  # on each side, since one slow run is no level
_LEAST_CHANGE = 0.05
_SIGMAS = 5
_SIGMA_PER_DEVIATION = 1.4826


def spread_of(values: Sequence[float]) -> float:
    """A standard deviation that a few odd runs do not move."""
    return _SIGMA_PER_DEVIATION * float(np.median(np.abs(np.subtract(values, np.median(values)))))


def find_change_points(values: Sequence[float]) -> list[int]:
    """The place of the first value of each new level."""
    series = np.asarray(values, np.float64)
    places = range(_LEAST_RUNS, len(series) - _LEAST_RUNS + 1)
    if not places:
        return []

    def misfit(place: int) -> float:
        return sum(
            float(np.abs(part - np.median(part)).sum()) for part in np.split(series, [place])
        )

    place = min(places, key=misfit)
    before, after = np.split(series, [place])
    change = float(np.median(after) - np.median(before))
    # From the differences of neighbours, which further steps hardly move.
    moves = np.abs(np.delete(np.diff(series), place - 1))
    sigma = _SIGMA_PER_DEVIATION * float(np.median(moves)) / math.sqrt(2)
    error = sigma * math.sqrt(1 / len(before) + 1 / len(after))
    middle = float(np.median(before)) + change / 2
    beyond = np.r_[middle - before[-_LEAST_RUNS:], after[:_LEAST_RUNS] - middle]
    holds = bool((np.sign(change) * beyond > 0).all())
    if not holds or abs(change) <= max(_SIGMAS * error, _LEAST_CHANGE * float(np.median(before))):
        return []
    later = [place + each for each in find_change_points(after.tolist())]
    return [*find_change_points(before.tolist()), place, *later]


def slope_of(values: Sequence[float]) -> float | None:
    """For each run: the median of the slopes between runs half the series apart."""
    half = len(values) // 2
    if half < _LEAST_RUNS:
        return None
    return float(np.median(np.subtract(values[half : 2 * half], values[:half]))) / half
