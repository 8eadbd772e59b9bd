"""The tables that go from a node file into a run as they are, with ranks for its processes."""

from dataclasses import dataclass

import pyarrow as pa

from perflow.process.sums import Emit, Integers, column_of
from perflow.store.nodefile import NodeFile
from perflow.store.schema import TABLES, Row, from_arrays
from perflow.store.trace_tables import TRACE_TABLES

_CARRIED = {
    "footprint": "memory",
    "heap_share": "heap_shares",
    "region": "region_calls",
    "valgrind_error": "valgrind_errors",
    "massif": "massif",
    "callgrind_cost": "callgrind_costs",
    "callgrind_call": "callgrind_calls",
} | {name: name for name in TRACE_TABLES}


@dataclass(frozen=True)
class NodeRows:
    """Its process N has the id `first_id` + N and `rank_of[N]`. `start_us` is by its clock."""

    run_id: str
    first_id: int
    rank_of: Integers
    start_us: int
    emit: Emit

    def carry(self, table: str, batch: pa.RecordBatch, more: Row | None = None) -> None:
        processes = column_of(batch, "process")
        ranks = self.rank_of[processes]
        arrays: Row = dict(zip(batch.schema.names, batch.columns, strict=True))
        arrays |= {"run_id": self.run_id, "process_id": processes + self.first_id}
        arrays["rank"] = pa.array(ranks, mask=ranks < 0)
        if "time_us" in arrays and not batch["time_us"].null_count:
            arrays["time_s"] = (column_of(batch, "time_us") - self.start_us).clip(0) / 1e6
        self.emit(table, from_arrays(TABLES[table], len(batch), arrays | (more or {})))

    def carry_all(self, node: NodeFile) -> None:
        for source, table in _CARRIED.items():
            for batch in node.batches(source):
                self.carry(table, batch)
