"""A node's allocating paths and memory accesses get their names, and its processes their growth."""

import os
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from perflow.process.carried import NodeRows
from perflow.process.owners import Located, describe_site
from perflow.process.paths import WRAPPERS
from perflow.process.places import Place, Variables
from perflow.process.sums import Integers, column_of
from perflow.store.nodefile import NodeFile
from perflow.store.schema import TABLES, Row, arrow_schema
from perflow.symbols.names import module_name, short_name


def _located(parents: list[int], places: list[Place], frame: int) -> list[Located]:
    """An address has the line of only the innermost function that is inlined there."""
    frames: list[Located] = []
    while frame:
        place = places[frame]
        *outer, inner = place.functions
        frames += [(inner, place.file, place.line), *((each, None, None) for each in outer[::-1])]
        frame = parents[frame] if parents[frame] < frame else 0
    return frames[::-1]


def _by_key(table: str, keys: Integers, describe: Callable[[int], Row], names: list[str]) -> Row:
    """Columns of `table`, each row's from `describe` of its key."""
    distinct, index = np.unique(keys, return_inverse=True)
    rows, schema = [*map(describe, distinct.tolist())], arrow_schema(TABLES[table])
    return {n: pa.array([row[n] for row in rows], schema.field(n).type).take(index) for n in names}


def _variables(
    node: NodeFile, batch: pa.RecordBatch, site: Callable[[int], Row], known: Variables
) -> object:
    names = np.array(batch["variable"].to_pylist(), object)
    owners, modules = column_of(batch, "owner"), column_of(batch, "data_module")
    for row in node.rows("module") if modules.any() else ():
        if (own := modules == row["module"]).any():
            found = known.at((row["path"], row["binary"]), column_of(batch, "data_address")[own])
            names[own] = [name or f"[data of {module_name(row['path'])}]" for name in found]
    for owner in np.unique(owners[owners > 0]).tolist():
        where = site(owner)
        place = f" ({os.path.basename(where['file'])}:{where['line']})" if where["file"] else ""
        names[owners == owner] = f"heap of {short_name(where['function'])}{place}"
    names[np.array(batch["variable_kind"].to_pylist(), object) == "stack"] = "[stack]"
    return pa.array(names, pa.string())


def add_named(
    node: NodeFile, rows: NodeRows, parents: list[int], places: list[Place], known: Variables
) -> None:
    @cache
    def site(frame: int) -> Row:
        return describe_site(_located(parents, places, frame))

    def instruction(frame: int) -> Row:
        (function, module), place = places[frame].functions[-1], places[frame]
        return {"function": function, "module": module, "file": place.file, "line": place.line}

    for batch in node.batches("heap_site"):
        names = ["frames", "owner", "function", "file", "line"]
        rows.carry(
            "heap_sites", batch, _by_key("heap_sites", column_of(batch, "frame"), site, names)
        )
    for sampled in node.batches("access"):
        frames = column_of(sampled, "frame")
        ours = [f for f in np.unique(frames).tolist() if places[f].functions[-1][1] in WRAPPERS]
        batch = sampled.filter(pa.array(~np.isin(frames, ours)))
        names = ["function", "module", "file", "line"]
        named = _by_key("memory_accesses", column_of(batch, "frame"), instruction, names)
        rows.carry(
            "memory_accesses", batch, named | {"variable": _variables(node, batch, site, known)}
        )


def growth_of(times: Integers, sizes: Integers) -> tuple[int, int]:
    """When a process began to grow to its largest, and by how much."""
    top = int(sizes.argmax())
    way = np.interp(times[: top + 1], times[[0, top]], sizes[[0, top]])
    knee = int((way - sizes[: top + 1]).argmax())
    # There it was furthest below its way from first to largest, but that may be a mere pause. The
    # start has a level stretch before it, and a longer one the longer the growth lasts.
    rate = (sizes[top] - sizes[knee]) / max(1, times[top] - times[knee])
    ends = np.arange(knee + 1)
    starts = times.searchsorted(times[ends] - (times[top] - times[ends]) // 4)
    starts = np.minimum(starts, ends - 2).clip(0)
    is_level = sizes[ends] - sizes[starts] <= rate / 4 * (times[ends] - times[starts])
    knee = int(ends[is_level][-1])
    return int(times[knee]), int(sizes[top] - sizes[knee])


def add_growth(node: NodeFile, processes: list[Row], start_us: int) -> None:
    """Sets columns of the node's `processes`."""
    readings = node.table("footprint").sort_by([("process", "ascending"), ("time_us", "ascending")])
    numbers, times, sizes, mapped = (
        readings[name].to_numpy()
        for name in ("process", "time_us", "most_resident_bytes", "virtual_bytes")
    )
    for own in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1):
        if len(own):
            began_us, grown = growth_of(times[own], sizes[own])
            facts = {"grown_from_s": max(0, began_us - start_us) / 1e6, "grown_bytes": grown}
            processes[numbers[own[0]]].update(facts, max_virtual_bytes=int(mapped[own].max()))
    for row in processes:
        if row["heap_peak_ns"]:
            row["heap_peak_s"] = max(0, row["heap_peak_ns"] // 1000 - start_us) / 1e6
