"""A run's rows of `memory`."""

import pyarrow as pa

from perflow.process.sums import Emit, Integers, column_of
from perflow.store.nodefile import NodeFile
from perflow.store.schema import TABLES, from_arrays


def add_footprints(
    node: NodeFile, run_id: str, first_id: int, rank_of: Integers, start_us: int, emit: Emit
) -> None:
    """`start_us` is the run's start, by this node's clock."""
    for batch in node.batches("footprint"):
        processes = column_of(batch, "process")
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True)) | {
            "run_id": run_id,
            "rank": pa.array(rank_of[processes], mask=rank_of[processes] < 0),
            "process_id": processes + first_id,
            "time_s": (column_of(batch, "time_us") - start_us).clip(0) / 1e6,
        }
        emit("memory", from_arrays(TABLES["memory"], len(batch), arrays))
