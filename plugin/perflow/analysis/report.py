"""Queries the data of `perflow report` for one run."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import TypeVar

from perflow.analysis.quality import Quality, quality_notes
from perflow.analysis.query import Connection, execute, fetch, named_row
from perflow.analysis.runs import Run
from perflow.analysis.scope import Scope, check_scope
from perflow.analysis.section import FLATTENED, ReportSection
from perflow.analysis.stripped import StrippedCode, stripped_code
from perflow.sources import source_modules
from perflow.symbols.libraries import is_own_build
from perflow.tables.verdicts import PART_COLUMNS

S = TypeVar("S", bound=ReportSection)

# The parts of the time from which code without symbols, and without lines, is spoken of.
_STRIPPED, _UNLINED = 0.05, 0.2
_LEAST_STRIPPED_S = 0.05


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
    gpu_hours: float | None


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
    stripped: list[StrippedCode]  # where that is a notable part of the time
    named_functions: list[HotFunction]  # beside `stripped`, in place of `functions`
    lines: list[HotLine]
    needs_debug_info: list[str]  # the user's own binaries that took much time, and have no lines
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


@dataclass(frozen=True)
class _Binary:
    module: str
    path: str
    self_s: float


def _needs_debug_info(connection: Connection, scope: Scope, cpu_s: float) -> list[str]:
    binaries = fetch(connection, _Binary, "unlined_binaries", run=scope.run)
    return [b.module for b in binaries if is_own_build(b.path) and b.self_s >= _UNLINED * cpu_s]


def _functions(
    connection: Connection, scope: Scope, top: int, counted: list[str], *, named: bool = False
) -> list[HotFunction]:
    query = "functions" if scope.is_whole else "functions_of_part"
    functions = fetch(connection, HotFunction, query, **vars(scope), top=top, named=named)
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
    cpu_s = sum(category.cpu_s for category in categories)
    is_stripped = run.unsymbolized_s > max(_STRIPPED * run.cpu_s, _LEAST_STRIPPED_S)
    stripped = stripped_code(connection, scope, few) if is_stripped else []
    has_verdict = scope.thread is None  # it is kept by rank
    return Report(
        run=run,
        scope=scope,
        verdict=_verdict(connection, scope) if has_verdict else None,
        findings=fetch(connection, StoredFinding, "findings", **where) if has_verdict else [],
        sections=sections,
        machine=fetch(connection, Resources, "machine", **where)[0],
        cpu_s=cpu_s,
        categories=categories,
        functions=_functions(connection, scope, top, counted),
        stripped=stripped,
        named_functions=_functions(connection, scope, top, counted, named=True) if stripped else [],
        needs_debug_info=_needs_debug_info(connection, scope, cpu_s) if scope.is_whole else [],
        # Lines are stored for the run as a whole.
        lines=fetch(connection, HotLine, "lines", **where, top=few) if scope.is_whole else [],
        imbalance=fetch(connection, Spread, "imbalance", **where, top=3)
        if scope.rank is None
        else [],
        counters=counters,
        quality=quality,
        notes=[*quality_notes(run, quality), *(n for s in sections.values() for n in s.notes(run))],
    )
