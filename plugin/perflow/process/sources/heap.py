"""Names the call paths that allocate, and the code and variable of each sampled access."""

import os
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from perflow.model.allocation_sites import Located, describe_site
from perflow.model.call_paths import WRAPPERS
from perflow.model.sums import Integers, column_of
from perflow.process.context import NodeContext, Summarizer
from perflow.process.source_locations import SourceLocation, Variables
from perflow.store.nodefile import NodeFile
from perflow.store.schema import Row, arrow_schema
from perflow.symbols.names import module_name, short_name
from perflow.tables.catalog import TABLES


def _located(parents: list[int], locations: list[SourceLocation], frame: int) -> list[Located]:
    """An address has the line of only the innermost function that is inlined there."""
    frames: list[Located] = []
    while frame:
        place = locations[frame]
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


class HeapSummarizer(Summarizer):
    def add_node(self, node: NodeContext) -> None:
        locations = node.frames.locations

        @cache
        def site(frame: int) -> Row:
            return describe_site(_located(node.frames.parents, locations, frame))

        def instruction(frame: int) -> Row:
            where = locations[frame]
            function, module = where.functions[-1]
            return {"function": function, "module": module, "file": where.file, "line": where.line}

        for batch in node.file.batches("heap_site"):
            names = ["frames", "owner", "function", "file", "line"]
            named = _by_key("heap_sites", column_of(batch, "frame"), site, names)
            node.pass_through("heap_sites", batch, named)
        for sampled in node.file.batches("access"):
            frames = column_of(sampled, "frame")
            distinct = np.unique(frames).tolist()
            ours = [frame for frame in distinct if locations[frame].functions[-1][1] in WRAPPERS]
            batch = sampled.filter(~np.isin(frames, ours))
            names = ["function", "module", "file", "line"]
            named = _by_key("memory_accesses", column_of(batch, "frame"), instruction, names)
            named["variable"] = _variables(node.file, batch, site, self.run.variables)
            node.pass_through("memory_accesses", batch, named)
        for process in node.processes:
            if peak_ns := process["heap_peak_ns"]:
                process["heap_peak_s"] = max(0, peak_ns // 1000 - node.start_us) / 1e6


SUMMARIZER = HeapSummarizer
