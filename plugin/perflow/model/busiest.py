"""Tells a run's busiest ranks from the rest. Findings and `perflow diff` both use it."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TypeVar

T = TypeVar("T")

_MOST_READ = 64


def split_busiest(ranks: Sequence[T], busy_s: Callable[[T], float]) -> tuple[list[T], list[T]]:
    """Those whose time is nearer the most than the mean, and the rest, which may be none."""
    times = [*map(busy_s, ranks)]
    middle_s = min(max(times), (max(times) + fmean(times)) / 2)
    pairs = list(zip(ranks, times, strict=True))
    return [r for r, s in pairs if s >= middle_s], [r for r, s in pairs if s < middle_s]


def representatives(ranks: Sequence[int]) -> list[int]:
    """Of many ranks, an evenly spaced few, whose call paths can be read quickly."""
    return list(ranks[:: max(1, math.ceil(len(ranks) / _MOST_READ))])
