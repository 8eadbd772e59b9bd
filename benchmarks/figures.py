"""A measurement, with its spread and its target."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
MELT = Path("/usr/share/lammps/examples/melt/in.melt")


@dataclass(frozen=True)
class Figure:
    what: str
    values: Sequence[float]
    unit: str
    at_most: float | None = None

    def __str__(self) -> str:
        middle = statistics.median(self.values)
        spread = f"{min(self.values):.3g} to {max(self.values):.3g}, n={len(self.values)}"
        text = f"{self.what:58} {middle:7.3f} {self.unit:4} ({spread})"
        if self.at_most is None:
            return text
        return f"{text}  target {self.at_most:g}: {'met' if middle <= self.at_most else 'MISSED'}"
