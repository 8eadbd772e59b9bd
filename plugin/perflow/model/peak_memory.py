"""A node's peak memory, where no cgroup has measured it."""

from collections.abc import Iterable


def peak_of_lives(lives: Iterable[tuple[int, int, int | None]]) -> int | None:
    """The most that the peaks of processes which were alive together add up to.

    Each process is its start, its end and its peak in bytes.
    """
    changes = [
        change for start, end, peak in lives if peak for change in ((start, peak), (end, -peak))
    ]
    total = most = 0
    for _, change in sorted(changes):
        total += change
        most = max(most, total)
    return most or None
