"""Thins a process's MPI operations to windows that are spread over its life.

Unix time is cut into periods of a power of two, and a period's window is its first operations. All
processes have their windows at the same times, so that the two sides of a message are both kept.
The runtime's windows.c follows the same rule.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perflow.model.spool_layout import CONSTANTS
from perflow.model.sums import Integers


@dataclass(frozen=True)
class Thinned:
    kept: NDArray[np.bool_]
    # One row for each period that is cut short: its start, the end of its window, and its end.
    gaps: Integers


def _place_in_period(periods: Integers) -> Integers:
    return np.arange(len(periods)) - np.searchsorted(periods, periods)


def thin(posted_ns: Integers, kinds: Integers, period_bits: int, quota: int) -> Thinned:
    """`posted_ns` is in Unix time, and sorted.

    A few more collectives are kept. They are rare beside messages, and a rank that waits long in
    one for a busy rank is then still seen to.
    """
    periods = posted_ns >> period_bits
    places = _place_in_period(periods)
    kept = places < quota
    collectives = np.flatnonzero(kinds >= CONSTANTS["POST_COLLECTIVE"])
    most = quota // CONSTANTS["MPI_COLLECTIVES_PART"]
    kept[collectives[_place_in_period(periods[collectives]) < most]] = True
    last = places == quota - 1
    starts = periods[last] << period_bits
    return Thinned(kept, np.stack([starts, posted_ns[last], starts + (1 << period_bits)], axis=1))
