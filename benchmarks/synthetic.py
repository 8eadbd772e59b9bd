"""Large stores, made by copying one real run through the store's own code."""

import random
import shutil
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench import MPIRUN, Bench
from perflow.process.batch import Batch
from perflow.process.summarize import summarize
from perflow.process.symbolize import symbolize
from perflow.store import compaction, pending, segments
from perflow.store.nodefile import NodeFile, write_node
from perflow.store.paths import Store, UserFolder
from perflow.store.tablefile import TableWriter, read_table
from perflow.tables.catalog import NODE_TABLES, TABLES

RANKS_PER_NODE = 50
APPS = 100
FUNCTIONS = 200
_HISTORY_S = 29 * 86400


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    for name, values in columns.items():
        field = table.schema.field(name)
        column = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
        table = table.set_column(table.schema.get_field_index(name), field, column.cast(field.type))
    return table


def repeated(table: pa.Table, times: int) -> tuple[pa.Table, Any]:
    """With the copy that each row belongs to."""
    rows = np.arange(len(table))
    return table.take(np.tile(rows, times)), np.repeat(np.arange(times), len(table))


class Model:
    """One rank of wide.c, profiled for about three seconds."""

    def __init__(self, bench: Bench) -> None:
        folder, store = bench.empty("modelled"), Store(bench.empty("model"))
        program = bench.build("wide", compiler="mpicc.openmpi")
        bench.perflow(store.root, "run", "--", *MPIRUN, 1, program, 150)
        batch = Batch.of(store.own, pending.pending_runs(store.own))
        symbolize(batch, folder / "names")
        summarize(batch, folder / "names", folder / "summary")
        self._folder = store.own
        self.summary = {
            path.stem: pa.concat_tables(read_table(path))
            for path in folder.glob("summary/*.parquet")
        }
        ((path,),) = batch.runs.values()
        self._node = {name: NodeFile(path).table(name) for name in NODE_TABLES}
        # MPI's start-up has as many again.
        functions = self.summary["functions"].sort_by([("self_s", "descending")])
        self.summary["functions"] = functions.slice(0, FUNCTIONS)

    def _runs(self, run_ids: list[str], apps: list[int], first_s: float) -> dict[str, pa.Table]:
        chance = np.random.default_rng(int(run_ids[0][1:], 16))
        tables = {}
        for name, model in self.summary.items():
            table, copy = repeated(model, len(run_ids))
            columns: dict[str, Any] = {"run_id": pa.array(run_ids).take(copy)}
            # Times differ from run to run as real ones do, or they would compress to nothing.
            for column in {"self_s", "total_s", "cpu_s", "elapsed_s"} & set(table.column_names):
                factors: Any = pa.array(chance.normal(1, 0.02, len(table)))
                columns[column] = pc.round(pc.multiply(table[column], factors), 6)
            if name == "runs":
                instants = ((first_s + copy) * 1e6).astype(np.int64)
                columns |= {"app": [f"app{app}" for app in apps]}
                columns |= {"started_at": instants, "stored_at": instants}
            elif name in ("functions", "lines"):  # each application has functions of its own
                own = pa.array([f"app{app}" for app in apps]).take(copy)
                is_own = pc.equal(table["module"], pa.scalar("wide"))
                columns["module"] = pc.if_else(is_own, own, table["module"])
            tables[name] = with_columns(table, **columns)
        return tables

    def publish(self, folder: UserFolder, count: int, chance: random.Random, at_s: float) -> float:
        """Add a batch of runs as the workflow does. Returns the seconds that publishing took."""
        run_ids = [f"r{chance.getrandbits(60):015x}" for _ in range(count)]
        own_apps = random.Random(folder.path.name).sample(range(APPS), 3)
        tables = self._runs(run_ids, chance.choices(own_apps, k=count), at_s - count)
        with tempfile.TemporaryDirectory() as summary:
            for name, table in tables.items():
                with TableWriter(Path(summary, f"{name}.parquet"), TABLES[name]) as writer:
                    writer.add(table)
            began = time.perf_counter()
            segments.publish(folder, Path(summary))
            spent_s = time.perf_counter() - began
        compaction.compact(folder)
        return spent_s

    def add_history(self, folder: UserFolder, runs: int, batches: int) -> None:
        """Over the last month, in batches of uneven size."""
        chance = random.Random(f"{folder.path.name} {runs}")
        cuts = [0, *sorted(chance.sample(range(1, runs), batches - 1)), runs]
        for done, end in pairwise(cuts):
            self.publish(folder, end - done, chance, time.time() - _HISTORY_S * (1 - end / runs))

    def deliver_wide_run(self, folder: UserFolder, ranks: int) -> None:
        """The node files of one step, whose ranks pass messages round a ring."""
        shutil.copytree(self._folder.binaries, folder.prepare().binaries, dirs_exist_ok=True)
        (model,) = (row for row in self._node["process"].to_pylist() if row["rank"] == 0)
        (step,) = self._node["step"].to_pylist()
        nodes, run_id = ranks // RANKS_PER_NODE, f"r{ranks:015x}"
        step |= {"run_id": run_id, "kind": "step", "step_id": "0", "job_id": ranks}
        step |= {"nodes": nodes, "tasks": ranks, "cpus": RANKS_PER_NODE}
        chance = np.random.default_rng(ranks)
        for number in range(nodes):
            first = number * RANKS_PER_NODE
            with write_node(folder, run_id, f"n{number:03}.0") as node:
                node.add_rows("step", [step | {"host": f"n{number:03}"}])
                for name, table in self._node.items():
                    if name in ("module", "frame"):
                        node.add(name, table)
                    elif "process" in table.column_names:
                        own = table.filter(pc.field("process") == model["process"])
                        node.add(name, _as_ranks(name, own, first, ranks, chance))


def _as_ranks(
    name: str, model: pa.Table, first: int, ranks: int, chance: np.random.Generator
) -> pa.Table:
    table, copy = repeated(model, RANKS_PER_NODE)
    table = with_columns(table, process=copy)
    if name == "process":
        sizes = np.full(len(copy), ranks)
        table = with_columns(table, rank=first + copy, pid=1000 + copy, parent=pa.nulls(len(copy)))
        return with_columns(table, mpi_size=sizes, world_size=sizes, cpus=[[cpu] for cpu in copy])
    if name == "sample":  # so that no two ranks have the same timeline
        return with_columns(table, frame=table["frame"].take(chance.permutation(len(table))))
    if name == "mpi":
        shift = np.where(np.array(table["operation"].to_pylist()) == "send", 1, -1)
        alone = table["peer"].is_null().to_numpy(zero_copy_only=False)
        return with_columns(table, peer=pa.array((first + copy + shift) % ranks, mask=alone))
    return table
