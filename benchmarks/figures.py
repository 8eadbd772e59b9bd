"""A measurement, with its spread and its target."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Figure:
    what: str
    values: Sequence[float]
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def is_met(self) -> bool | None:
        if self.at_most is not None:
            return self.median <= self.at_most
        return None if self.at_least is None else self.median >= self.at_least

    def __str__(self) -> str:
        spread = f"{min(self.values):.4g} to {max(self.values):.4g}, n={len(self.values)}"
        text = f"{self.what:66} {self.median:9.3f} {self.unit:2} ({spread})"
        if self.is_met is None:
            return text
        target = f"≥ {self.at_least:g}" if self.at_most is None else f"≤ {self.at_most:g}"
        return f"{text}  {target}: {'met' if self.is_met else 'MISSED'}"


def ratios(over: Sequence[float], under: Sequence[float]) -> list[float]:
    """Round by round, so that both sides met the same state of the machine."""
    return [a / b for a, b in zip(over, under, strict=True)]


def typical(each: list[float]) -> float:
    """The mean of the middle half, since the host takes whole milliseconds from a few turns."""
    logs = sorted(map(math.log, each))
    return math.exp(statistics.fmean(logs[len(logs) // 4 : len(logs) - len(logs) // 4]))
