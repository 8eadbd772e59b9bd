"""The example source's finding: the whole run stayed on one CPU."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables


@dataclass(frozen=True)
class _Visit:
    cpu: int


@rule("one_cpu")
def one_cpu(run: RunTables) -> Iterator[Finding]:
    cpus = {visit.cpu for visit in run.rows(_Visit, "cpu_visits")}
    if len(cpus) == 1:
        yield Finding(
            "one_cpu", 0.0, f"It ran only on CPU {min(cpus)}.", "Every sample did.", "Nothing."
        )


RULES = (one_cpu,)
