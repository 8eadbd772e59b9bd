"""Means over intervals of different lengths."""

from perflow.store.schema import Row


def mean_over(intervals: list[Row], column: str) -> float | None:
    """Over those in which the column is known. Each row has `interval_s`."""
    known = [row for row in intervals if row[column] is not None]
    known_s = sum(row["interval_s"] for row in known)
    return sum(row[column] * row["interval_s"] for row in known) / known_s if known_s else None
