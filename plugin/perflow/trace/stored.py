"""A stored analysis of a trace, as it was when it was made."""

import dataclasses
from pathlib import Path

import numpy as np

from perflow.analysis.query import Connection
from perflow.analysis.runs import Run
from perflow.errors import DamagedFileError, PerFlowError
from perflow.store.schema import Row
from perflow.trace.analyze import Analysis, NamedRows, Traced
from perflow.trace.executions import Branch, FunctionOpcode
from perflow.trace.misses import InstructionMisses
from perflow.trace.results import Result, pick
from perflow.trace.settings import AnalysisSettings, Geometry
from perflow.trace.sharing import SharedUse
from perflow.trace.tallies import Tallies

_UNNAMED = dict.fromkeys(("function", "module", "file", "line", "variable", "variable_offset"))


def _rows(connection: Connection, view: str, run: Run, order: str) -> list[Row]:
    """Without their NULLs. Addresses and ids lose the sign that BIGINT gave them."""
    result = connection.execute(f"FROM {view} WHERE run_id = ? ORDER BY {order}", [run.run_id])
    names = [column[0] for column in result.description]
    return [
        {
            name: value % 2**64 if isinstance(value, int) else value
            for name, value in zip(names, row, strict=True)
            if value is not None and name != "run_id"
        }
        for row in result.fetchall()
    ]


def _distances(connection: Connection, run: Run) -> np.ndarray:
    query = "SELECT distance, count, data_count FROM trace_reuse WHERE run_id = ? ORDER BY 1"
    columns = connection.execute(query, [run.run_id]).fetchnumpy()
    return np.column_stack([np.asarray(column, np.uint64) for column in columns.values()])


def _read(connection: Connection, run: Run, summary: Row) -> Analysis:
    given: Row = summary | {"tools": tuple(summary["tools"]), "on_cores": "cores" in summary}
    for cache in _rows(connection, "trace_caches", run, "cache"):
        given[cache["cache"]] = pick(Geometry, cache)
    names = {field.name for field in dataclasses.fields(AnalysisSettings)} & given.keys()
    cores = _rows(connection, "trace_cores", run, "core")
    if len(threads := _rows(connection, "trace_threads", run, "thread")) != summary["threads"]:
        raise LookupError
    tallies = Tallies(
        AnalysisSettings(**{name: given[name] for name in names}),
        threads,
        [core | {"waited_ns": round(core["balancing_wait_s"] * 1e9)} for core in cores],
        _distances(connection, run),
        summary.get("unique_instructions", 0),
        summary.get("lines", 0),
        summary.get("peak_imbalance", 1),
        summary["analysis_s"],
    )

    def named(kind: type[Result], view: str, order: str = "ALL") -> list[Result]:
        return [pick(kind, _UNNAMED | row) for row in _rows(connection, view, run, order)]

    rows = NamedRows(
        named(InstructionMisses, "trace_misses", "pid, address < 0, address"),
        named(FunctionOpcode, "trace_opcodes"),
        named(Branch, "trace_branches"),
        named(SharedUse, "trace_sharing"),
    )
    path = Path(summary["path"]) if "path" in summary else None
    traced = Traced(path, [run.app or "?"], summary["rank"])
    return Analysis.of(traced, summary.get("architecture"), tallies, rows)


def stored_analysis(connection: Connection, run: Run) -> Analysis:
    if not (summaries := _rows(connection, "trace_analyses", run, "process_id")):
        raise PerFlowError(f"run {run.run_id} is of no trace. `perflow trace analyze` makes one.")
    try:
        return _read(connection, run, summaries[0])
    except LookupError:  # a damaged table is left out of the views
        raise DamagedFileError(
            f"run {run.run_id} lacks some of its results. Analyze its trace again."
        ) from None
