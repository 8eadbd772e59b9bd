"""Queries the data of `perflow report` for one run."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import TypeVar

from perflow.analysis.quality import Quality, quality_notes
from perflow.analysis.query import Connection, execute, fetch, named_row
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope, check_scope
from perflow.analysis.section import FLATTENED, ReportSection
from perflow.sources import source_modules
from perflow.tables.verdicts import PART_COLUMNS

S = TypeVar("S", bound=ReportSection)


@dataclass(frozen=True)
class HotFunction:
    function: str
    module: str
    category: str
    self_s: float
    total_s: float
    events: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class HotLine:
    function: str
    file: str
    line: int
    self_s: float


@dataclass(frozen=True)
class Spread:
    """Compute seconds across ranks, in one function or (None) in all."""

    function: str | None
    least_s: float
    mean_s: float
    most_s: float
    busiest_rank: int


@dataclass(frozen=True)
class Counter:
    event: str
    value: int | None
    status: str
    ranks_without: int
    encodings: int


@dataclass(frozen=True)
class Category:
    category: str
    cpu_s: float


@dataclass(frozen=True)
class Resources:
    hosts: list[str]
    cpu_models: list[str]
    node_memory_bytes: int | None  # on the fullest node, where the observer measured it
    max_rss_bytes: int | None
    max_virtual_bytes: int | None
    resident_over_time: list[int]  # of the process that was largest, in up to 20 steps


@dataclass(frozen=True)
class Verdict:
    """`parts` has wall seconds by column, averaged over ranks. The next four are fractions."""

    elapsed_s: float
    parts: dict[str, float] = field(metadata=FLATTENED)
    unused_cores: float | None
    load_balance: float | None
    communication_efficiency: float | None
    parallel_efficiency: float | None
    stolen_s: float | None
    busy_cores: int


@dataclass(frozen=True)
class StoredFinding:
    kind: str
    message: str
    cost_s: float
    evidence: str
    next_step: str
    ranks: list[int]
    function: str | None


@dataclass(frozen=True)
class Report:
    run: Run
    scope: Scope
    verdict: Verdict | None
    findings: list[StoredFinding]
    sections: dict[str, ReportSection] = field(metadata=FLATTENED)  # by source
    machine: Resources
    cpu_s: float
    categories: list[Category]
    functions: list[HotFunction]
    lines: list[HotLine]
    imbalance: list[Spread]
    counters: list[Counter]
    quality: Quality
    notes: list[str]

    @property
    def uses_mpi(self) -> bool:
        """From outside, only samples show it."""
        is_sampled = any(each.category == "mpi" for each in self.categories)
        return bool(
            self.run.mpi_library or is_sampled or (self.verdict and self.verdict.parts["mpi_s"])
        )

    def section(self, kind: type[S]) -> S:
        return next(each for each in self.sections.values() if isinstance(each, kind))


@dataclass(frozen=True)
class _FunctionEvent:
    function: str
    module: str
    event: str
    value: int


def _functions(
    connection: Connection, scope: Scope, top: int, counted: list[str]
) -> list[HotFunction]:
    query = "functions" if scope.is_whole else "functions_of_part"
    functions = fetch(connection, HotFunction, query, **vars(scope), top=top)
    if not counted:
        return functions
    names = [function.function for function in functions]
    found = fetch(connection, _FunctionEvent, "function_events", **vars(scope), functions=names)
    values = {(row.function, row.module, row.event): row.value for row in found}
    return [
        replace(
            f, events={event: values.get((f.function, f.module, event), 0) for event in counted}
        )
        for f in functions
    ]


def _verdict(connection: Connection, scope: Scope) -> Verdict | None:
    whole = named_row(execute(connection, "verdict", **vars(scope)))
    if not whole:
        return None
    own = (
        None
        if scope.rank is None
        else named_row(execute(connection, "rank_verdict", **vars(scope)))
    )
    parts = {column: (own or whole)[column] or 0.0 for column in PART_COLUMNS}
    return Verdict(
        parts=parts, **{f.name: whole[f.name] for f in fields(Verdict) if not f.metadata}
    )


def build_report(connection: Connection, run: Run, scope: Scope, top: int) -> Report:
    check_scope(connection, scope)
    where = vars(scope)
    categories = fetch(connection, Category, "categories", **where)
    counters = fetch(connection, Counter, "counters", **where)
    counted = [counter.event for counter in counters if counter.value is not None]
    (quality,) = fetch(connection, Quality, "quality", **where)
    few = math.ceil(top / 2)
    sections = {
        source: module.report_section(connection, scope, few)
        for source, module in source_modules("analysis").items()
    }
    has_verdict = scope.thread is None  # it is kept by rank
    return Report(
        run=run,
        scope=scope,
        verdict=_verdict(connection, scope) if has_verdict else None,
        findings=fetch(connection, StoredFinding, "findings", **where) if has_verdict else [],
        sections=sections,
        machine=fetch(connection, Resources, "machine", **where)[0],
        cpu_s=sum(category.cpu_s for category in categories),
        categories=categories,
        functions=_functions(connection, scope, top, counted),
        # Lines are stored for the run as a whole.
        lines=fetch(connection, HotLine, "lines", **where, top=few) if scope.is_whole else [],
        imbalance=fetch(connection, Spread, "imbalance", **where, top=3)
        if scope.rank is None
        else [],
        counters=counters,
        quality=quality,
        notes=[*quality_notes(run, quality), *(n for s in sections.values() for n in s.notes(run))],
    )
