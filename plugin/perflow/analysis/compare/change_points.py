"""Finds where a series of times moves to a new level, and stays there."""

import math
from collections.abc import Iterable, Sequence
from heapq import heappush, heappushpop
from itertools import pairwise
from statistics import median

_LEAST_RUNS = 2  # on each side, since one slow run is no level
_LEAST_CHANGE = 0.05
_SIGMAS = 5
_SIGMA_PER_DEVIATION = 1.4826


def spread_of(values: Sequence[float]) -> float:
    """A standard deviation that a few odd runs do not move."""
    middle = median(values)
    return _SIGMA_PER_DEVIATION * median(abs(value - middle) for value in values)


def _misfits(values: Iterable[float]) -> list[float]:
    """For each start of the series, from the empty one on: its distances from its median."""
    lower: list[float] = []  # negated, and with the median of an odd number
    upper: list[float] = []
    upper_less_lower, misfits = 0.0, [0.0]
    for value in values:
        if len(lower) == len(upper):
            moved = heappushpop(upper, value)
            heappush(lower, -moved)
            upper_less_lower += value - 2 * moved
            misfits.append(upper_less_lower - lower[0])
        else:
            moved = -heappushpop(lower, -value)
            heappush(upper, moved)
            upper_less_lower += 2 * moved - value
            misfits.append(upper_less_lower)
    return misfits


def find_change_points(values: Sequence[float]) -> list[int]:
    """The place of the first value of each new level."""
    places = range(_LEAST_RUNS, len(values) - _LEAST_RUNS + 1)
    if not places:
        return []
    of_start, of_end = _misfits(values), _misfits(reversed(values))[::-1]
    place = min(places, key=lambda place: of_start[place] + of_end[place])
    before, after = values[:place], values[place:]
    level, change = median(before), median(after) - median(before)
    if abs(change) <= _LEAST_CHANGE * level:
        return []
    # From the differences of neighbours, which further steps hardly move.
    moves = [abs(b - a) for side in (before, after) for a, b in pairwise(side)]
    sigma = _SIGMA_PER_DEVIATION * median(moves) / math.sqrt(2)
    error = sigma * math.sqrt(1 / len(before) + 1 / len(after))
    middle = level + change / 2
    beyond = [middle - value for value in before[-_LEAST_RUNS:]]
    beyond += [value - middle for value in after[:_LEAST_RUNS]]
    if not all(change * distance > 0 for distance in beyond) or abs(change) <= _SIGMAS * error:
        return []
    later = [place + each for each in find_change_points(after)]
    return [*find_change_points(before), place, *later]


def slope_of(values: Sequence[float]) -> float | None:
    """For each run: the median of the slopes between runs half the series apart."""
    half = len(values) // 2
    if half < _LEAST_RUNS:
        return None
    return median(b - a for a, b in zip(values[:half], values[half:], strict=False)) / half
