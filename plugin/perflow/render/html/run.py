"""The page of one run."""

import os
import re
from typing import Any

from perflow.analysis.cube import CPU, WAITS, WALL, Bins, Cube
from perflow.analysis.efficiency.result import request_of
from perflow.analysis.flame import SMALL_CALLS
from perflow.analysis.page_details import MOST_REGIONS, MOST_SITES, Details, build_details
from perflow.analysis.query import Connection
from perflow.analysis.report import Report
from perflow.model.categories import CATEGORIES
from perflow.render.data import plain
from perflow.render.efficiency import request_lines, request_title
from perflow.render.html.evidence import evidence_of
from perflow.render.html.page import Served, cut_name, render_page, tree_data
from perflow.render.memory import memory_tables, sentences_of
from perflow.render.regions import instrumented_table, loop_table, region_table
from perflow.render.report import (
    counter_lines,
    debug_info_advice,
    facts_of,
    quality_summary,
    title_of,
)
from perflow.render.sections import section_tables
from perflow.render.sources import gpus
from perflow.render.verdict import efficiencies, held, member_noun, parts_title, shown_parts
from perflow.tables.verdicts import PARTS
from perflow.text import plural, size

_METRICS = {
    CPU: ("CPU time", "s"),
    WALL: ("Wall time", "s"),
    WAITS: ("Waiting that it caused", "s"),
}
_METRICS |= {clock: (clock, "ns") for clock in ("task-clock", "cpu-clock")}


def _bins(bins: Bins) -> dict[str, Any]:
    return vars(bins) | {"rows": bins.rows, "columns": bins.columns}


def _bin_size(bins: Bins, noun: str) -> str:
    span = f" by {bins.step_s * bins.steps_per_column:g} s" if bins.step_s else ""
    return plural(bins.ranks_per_row, noun) + span


def _cube_data(cube: Cube) -> dict[str, Any]:
    metrics = [
        {
            "name": _METRICS.get(name, (cut_name(name), ""))[0],
            "unit": _METRICS.get(name, (name, ""))[1],
            "hasTime": name == CPU,
            "keys": cells.keys.tolist(),
            "values": cells.values.round(6).tolist(),
        }
        for name, cells in cube.metrics.items()
    ]
    return {
        "tree": tree_data(cube.tree),
        "bins": _bins(cube.bins),
        "metrics": metrics,
        "heatBins": _bins(cube.heat_bins),
        "heat": {name: grid.round(6).tolist() for name, grid in cube.heat.items()},
    }


def _sizes(details: Details) -> dict[str, Any]:
    kinds = {"messages": "Point-to-point", "collectives": "Collective", "one_sided": "One-sided"}
    kinds |= {"file_accesses": "MPI-IO"}
    series = {label: [getattr(row, kind) for row in details.sizes] for kind, label in kinds.items()}
    limits = [row.up_to_bytes for row in details.sizes]
    return {
        "labels": [
            "more" if limit is None else re.sub(r"\.0+ ", " ", size(limit)) for limit in limits
        ],
        "series": {label: counts for label, counts in series.items() if any(counts)},
    }


def run_page(
    connection: Connection,
    report: Report,
    served: Served | None = None,
    *,
    with_source: bool = False,
    is_redacted: bool = False,
) -> str:
    details = build_details(connection, report, with_source=with_source)
    request = request_of([report.run], report.scope, redact=is_redacted)
    cube, verdict = details.cube, report.verdict
    data = _cube_data(cube) | {
        "categories": {part.name: part.label for part in PARTS if part.name in CATEGORIES},
        "elapsed": report.run.elapsed_s,
        "ranks": report.run.ranks,
        "noun": member_noun(report),
        "ranksPerCell": details.ranks_per_cell,
        "matrix": [[p.sender, p.receiver, p.messages, p.bytes] for p in details.matrix],
        "sizes": _sizes(details),
        "memory": plain(details.memory.timeline),
        "gpus": plain(details.gpus),
    }
    shown, tables = shown_parts(report), section_tables(report, is_page=True)
    gpu_tables = gpus.report_tables(report, is_page=True)
    parts = [(p.column, p.label, verdict.parts[p.column]) for p in shown] if verdict else []
    later_tables = [table for table in tables if not table.leads]
    has_communication = bool(report.uses_mpi or later_tables)
    has = {"communication": has_communication, "gpus": gpu_tables, "request": request}
    has |= {"calls": cube.metrics, "timeline": cube.heat}
    absent, cpus = {section for section in has if not has[section]}, report.run.cpus_allocated
    return render_page(
        "run",
        ["page", "charts", "flame", "heat", "gpus", "run"],
        data,
        served,
        title=title_of(report.run, report.scope),
        report=report,
        details=details,
        facts=facts_of(report),
        parts=parts,
        request=request and (request_title(request), request_lines(request)),
        parts_title=parts_title(report),
        efficiencies=efficiencies(report),
        categories=[part for part in shown if part.name in CATEGORIES],
        gpu_tables=gpu_tables,
        leading_tables=[table for table in tables if table.leads and table not in gpu_tables],
        tables=later_tables,
        has_communication=has_communication,
        noun=member_noun(report),
        unused_meaning=f"Share of the time of all {cpus or 0:,} {held(report)} CPUs that was idle"
        if cpus != 1
        else f"Share of the time that its one {held(report)} CPU was idle",
        evidence_of=lambda finding: evidence_of(finding, absent),
        debug_info_advice=debug_info_advice(report),
        memory_sentences=sentences_of(details.memory),
        memory_tables=memory_tables(details.memory, MOST_SITES),
        regions=region_table(details.regions),
        loops=loop_table(details.loops[:MOST_REGIONS]),
        uncalled=instrumented_table("Never ran", details.uncalled[:MOST_REGIONS]),
        counters=counter_lines(report),
        quality=quality_summary(report),
        heat_bin=_bin_size(cube.heat_bins, member_noun(report)),
        flame_bin=_bin_size(cube.bins, member_noun(report)),
        is_pruned=SMALL_CALLS in cube.tree.functions,
        with_source=with_source,
        is_redacted=is_redacted,
        base_name=os.path.basename,
        cut_name=cut_name,
    )
