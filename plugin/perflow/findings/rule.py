"""A rule, and the findings that it yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from perflow.findings.run_tables import RunTables


@dataclass(frozen=True)
class Finding:
    """A row of `findings`. A path goes at its sentence's end, since --redact cuts from there."""

    kind: str
    cost_s: float
    message: str
    evidence: str
    next_step: str
    ranks: list[int] = field(default_factory=list)
    function: str | None = None
    gpu_hours: float | None = None  # that it cost
    # Kinds that are only symptoms of this one. They are dropped unless they cost twice as much.
    explains: tuple[str, ...] = ()

    def is_cause_of(self, other: "Finding") -> bool:
        return other.kind in self.explains and other.cost_s <= 2 * self.cost_s


Find = Callable[[RunTables], Iterator[Finding]]


@dataclass(frozen=True)
class Rule:
    kinds: tuple[str, ...]
    find: Find


def rule(*kinds: str) -> Callable[[Find], Rule]:
    """Makes a rule of a function. Running it again replaces a run's findings of those kinds."""
    return lambda find: Rule(kinds, find)
