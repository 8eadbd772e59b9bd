"""Queries the data that a run's page shows in addition to its report."""

import math
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from perflow.analysis.cube import MOST_ROWS, Cube, build_cube
from perflow.analysis.memory import Memory, build_memory
from perflow.analysis.query import Connection, fetch
from perflow.analysis.regions import (
    Instrumented,
    LoopTime,
    Region,
    coverage,
    longest,
    loop_tree,
    region_tree,
)
from perflow.analysis.report import Report
from perflow.analysis.sources import mpi
from perflow.analysis.sources.gpus import GpuPoint, GpuSection, gpu_timeline

MOST_FUNCTIONS = 400
MOST_SITES = 20
MOST_REGIONS = 2000
_FEW = 5
_MEMORY_POINTS = 200
_LARGEST_SOURCE_BYTES = 16 << 20
_LONGEST_LINE = 200
# A run may be someone else's, so the files that it names are read only if they are source.
_SOURCE_SUFFIXES = [
    ".c",
    ".h",
    ".cc",
    ".cpp",
    ".cxx",
    ".c++",
    ".hh",
    ".hpp",
    ".hxx",
    ".tcc",
    ".inl",
    ".ipp",
    ".inc",
    ".cu",
    ".cuh",
    ".hip",
    ".cl",
    ".f",
    ".for",
    ".ftn",
    ".f77",
    ".f90",
    ".f95",
    ".f03",
    ".f08",
    ".s",
    ".asm",
    ".rs",
    ".go",
    ".pyx",
    ".jl",
    ".zig",
    ".d",
]


@dataclass(frozen=True)
class SourceLine:
    function: str
    module: str | None
    file: str
    line: int
    self_s: float
    text: str | None = None


@dataclass(frozen=True)
class FunctionDetail:
    function: str
    module: str
    self_s: float
    total_s: float
    callers: list[tuple[str, float]]


@dataclass(frozen=True)
class Details:
    cube: Cube
    functions: list[FunctionDetail]
    lines: dict[tuple[str, str | None], list[SourceLine]]
    ranks_per_cell: int
    matrix: list[mpi.Pair]  # by cell, and not by rank
    sizes: list[mpi.Sizes]
    memory: Memory
    regions: list[Region]
    region_count: int
    loops: list[LoopTime]
    ran: list[Instrumented]
    uncalled: list[Instrumented]
    gpus: list[GpuPoint]


@lru_cache(maxsize=8)
def _source_of(path: str, before: float) -> list[str]:
    """Nothing for a file that has changed since the run, whose lines may have moved."""
    with suppress(OSError, ValueError):
        real = os.path.realpath(path)
        if os.path.splitext(real)[1].lower() in _SOURCE_SUFFIXES and os.path.isfile(real):
            status = os.stat(real)
            if status.st_size <= _LARGEST_SOURCE_BYTES and status.st_mtime <= before:
                with open(real, encoding="utf-8-sig", errors="replace") as file:
                    return file.readlines()
    return []


def _with_text(line: SourceLine, before: float) -> SourceLine:
    found = _source_of(line.file, before)[line.line - 1 : line.line]
    return replace(line, text=found[0].strip()[:_LONGEST_LINE]) if found else line


def build_details(connection: Connection, report: Report, *, with_source: bool) -> Details:
    run, scope = report.run, report.scope
    where = vars(scope)
    functions = fetch(
        connection, FunctionDetail, "function_table", **where, top=MOST_FUNCTIONS, few=_FEW
    )
    shown = {(each.function, each.module) for each in functions}
    # Lines are stored only for a whole run.
    found = (
        fetch(connection, SourceLine, "lines_by_function", **where, few=_FEW)
        if scope.is_whole
        else []
    )
    lines = defaultdict(list)
    for line in sorted(found, key=lambda line: line.file):
        if (line.function, line.module) in shown:
            before = run.started_at.timestamp() if run.started_at else 0
            lines[line.function, line.module].append(
                _with_text(line, before) if with_source else line
            )
    ranks_per_cell = math.ceil(max(1, run.ranks) / MOST_ROWS)
    regions, (ran, uncalled) = region_tree(connection, scope), coverage(connection, run.run_id)
    return Details(
        cube=build_cube(connection, scope, [c.event for c in report.counters if c.value]),
        functions=functions,
        lines={key: sorted(own, key=lambda line: -line.self_s) for key, own in lines.items()},
        ranks_per_cell=ranks_per_cell,
        matrix=fetch(connection, mpi.Pair, "binned_matrix", **where, ranks_per_row=ranks_per_cell),
        sizes=mpi.sizes(connection, run.run_id, scope.rank),
        memory=build_memory(connection, run, scope, MOST_SITES, _MEMORY_POINTS),
        regions=longest(regions, MOST_REGIONS),
        region_count=len(regions),
        loops=loop_tree(connection, scope),
        ran=ran,
        uncalled=uncalled,
        gpus=gpu_timeline(connection, run, report.section(GpuSection).gpus),
    )
