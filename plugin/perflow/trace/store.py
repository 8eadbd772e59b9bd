"""Makes a node file of an analysis."""

import os
import shlex
import time
from collections.abc import Iterable

import numpy as np

from perflow.collect.step import derive_run_id
from perflow.store.nodefile import ROWS_PER_GROUP, NodeWriter, write_node
from perflow.store.paths import UserFolder
from perflow.store.schema import Row, from_arrays
from perflow.tables.catalog import NODE_TABLES
from perflow.trace.analyze import Analysis
from perflow.trace.native import MISSES
from perflow.trace.results import Reuse, schedule_of, summed
from perflow.trace.tallies import HISTOGRAM


def _signed(value: object) -> object:
    """BIGINT has a sign, so a kernel's address is stored below 0."""
    return value - 2**64 if isinstance(value, int) and value >= 2**63 else value


def _add(node: NodeWriter, table: str, rows: Iterable[Row]) -> None:
    columns = NODE_TABLES[table]
    for row in rows:
        own = {name: _signed(value) for name, value in row.items() if name in columns}
        node.add_rows(table, [own | {"process": 0}])


def _measured(analysis: Analysis, row: Row) -> Row:
    """What no tool measured is NULL, not 0."""
    unknown = ([*MISSES] if not analysis.cache else []) + (
        ["unique_instructions"] if not analysis.counts else []
    )
    return row | dict.fromkeys(unknown)


def _summary(analysis: Analysis) -> Row:
    tallies, settings = analysis.tallies, analysis.tallies.settings
    row: Row = summed(tallies.threads) | {"unique_instructions": tallies.unique_instructions}
    row |= {
        "path": str(analysis.traced.path) if analysis.traced.path else None,
        "tools": list(settings.tools),
        "architecture": analysis.architecture,
        "workers": settings.workers,
        "threads": len(tallies.threads),
        "analysis_s": tallies.wall_s,
    }
    if settings.on_cores:
        names = "quantum", "max_load_imbalance", "block_threshold_us", "block_scale", "max_block"
        row |= {"cores": settings.workers} | {name: getattr(settings, name) for name in names}
    if analysis.reuse or analysis.cache or analysis.sharing:
        row["line_bytes"] = settings.line_bytes
    if reuse := analysis.reuse:
        row |= {"lines": reuse.lines, "first_accesses": reuse.first_accesses}
        row |= {"mean_distance": reuse.mean, "median_distance": reuse.median}
    if schedule := analysis.schedule:
        row |= {"imbalance": schedule.imbalance, "peak_imbalance": schedule.peak_imbalance}
    return _measured(analysis, row)


def _add_histogram(node: NodeWriter, reuse: Reuse) -> None:
    for start in range(0, len(reuse.histogram), ROWS_PER_GROUP):
        rows = reuse.histogram[start : start + ROWS_PER_GROUP].astype(np.int64)
        arrays = {"process": 0} | dict(zip(HISTOGRAM, rows.T, strict=True))
        node.add("trace_reuse", from_arrays(NODE_TABLES["trace_reuse"], len(rows), arrays))


def store_analysis(folder: UserFolder, analysis: Analysis, tag: str | None) -> str:
    """Returns the run's id. It has no elapsed time, since the analysis's is not the program's."""
    run_id, tallies = derive_run_id("trace", os.urandom(16).hex()), analysis.tallies
    command, rank = analysis.traced.command, analysis.traced.rank
    with write_node(folder.prepare(), run_id, "trace") as node:
        _add(node, "trace_analyses", [_summary(analysis)])
        threads = (row | {"thread": number} for number, row in enumerate(tallies.threads))
        _add(node, "trace_threads", (_measured(analysis, row) for row in threads))
        if analysis.reuse:
            _add_histogram(node, analysis.reuse)
        if cache := analysis.cache:
            levels = {"l1i": cache.l1i, "l1d": cache.l1d, "ll": cache.ll}
            _add(node, "trace_caches", (vars(v) | {"cache": k} for k, v in levels.items()))
            _add(node, "trace_misses", map(vars, cache.by_instruction))
        _add(node, "trace_opcodes", map(vars, analysis.rows.opcodes))
        _add(node, "trace_branches", map(vars, analysis.rows.branches))
        _add(node, "trace_sharing", map(vars, analysis.rows.uses))
        if analysis.schedule or tallies.settings.on_cores:
            cores = zip(tallies.cores, schedule_of(tallies).per_core, strict=True)
            _add(node, "trace_cores", (_measured(analysis, row | vars(c)) for row, c in cores))
        _add(node, "process", [{"rank": rank, "exe": command[0], "arguments": command}])
        step = {"run_id": run_id, "kind": "trace", "events": [], "command": shlex.join(command)}
        step |= {"spec": ",".join(tallies.settings.tools)}
        node.add_rows("step", [{**step, "tag": tag, "started_ns": time.time_ns()}])
    return run_id
