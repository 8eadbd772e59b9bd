"""Merges the coverage of instrumented functions over any number of processes."""

from collections import defaultdict
from collections.abc import Iterable

from perflow.store.schema import Row

_DESCRIPTION = "kind", "name", "module", "file", "line", "address"


class Coverage:
    def __init__(self) -> None:
        self._ran: dict[tuple[object, ...], bool] = defaultdict(bool)

    def add(self, probes: Iterable[Row]) -> None:
        """Each has its description, and `ran`."""
        for probe in probes:
            self._ran[tuple(map(probe.get, _DESCRIPTION))] |= probe["ran"]

    def rows(self) -> list[Row]:
        """For the table `instrumented`."""
        return [
            dict(zip(_DESCRIPTION, description, strict=True), ran=ran)
            for description, ran in self._ran.items()
        ]
