"""Passes a node's MPI and file tables on by rank, and keeps the sums that the verdict needs."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perflow.process.sharing import Floats
from perflow.process.sums import Emit, Integers, column_of
from perflow.store.nodefile import NodeFile
from perflow.store.schema import MPI_SETUP_CALLS, TABLES, Row, from_arrays

TINY_MESSAGE_BYTES = 1024
TINY_ACCESS_BYTES = 4096

_SETUP = pa.array(MPI_SETUP_CALLS)
_OUTGOING = pa.array(["send", "collective", "one_sided"])
_TABLES = {"mpi": "mpi_operations", "mpi_size": "mpi_sizes", "file": "files"}
# A stdio call that takes this long has reached the kernel: it is not saved by its buffer.
_UNBUFFERED_S = 1e-6


@dataclass
class RankTraffic:
    mpi_s: float = 0
    setup_s: float = 0
    file_s: float = 0  # in MPI-IO
    transfers: float = 0  # outgoing, as are the next two
    tiny_transfers: float = 0
    bytes: float = 0


@dataclass
class TinyAccesses:
    calls: int = 0
    bytes: int = 0
    wall_s: float = 0


def _is_in(batch: pa.RecordBatch, name: str, values: "pa.Array[pa.StringScalar]") -> Floats:
    return np.asarray(pc.is_in(batch[name], values), np.float64)


class Traffic:
    def __init__(self, run_id: str, emit: Emit) -> None:
        self._run_id, self._emit = run_id, emit
        self.ranks: dict[int, RankTraffic] = defaultdict(RankTraffic)
        self.tiny_by_call: dict[str, int] = defaultdict(int)
        self.tiny_by_file: dict[str, TinyAccesses] = defaultdict(TinyAccesses)

    def add_node(self, node: NodeFile, first_id: int, rank_of: Integers) -> None:
        """Its process N has the id `first_id` + N, and `rank_of[N]`, which is -1 for none."""
        for source, table in _TABLES.items():
            for batch in node.batches(source):
                processes = column_of(batch, "process")
                ranks = rank_of[processes]
                arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
                arrays["rank"] = pa.array(ranks, mask=ranks < 0)
                arrays["process_id"] = pa.array(processes + first_id)
                self._emit(
                    table, from_arrays(TABLES[table], len(batch), arrays | {"run_id": self._run_id})
                )
                getattr(self, f"_add_{source}")(batch, ranks)

    def _add(self, name: str, ranks: Integers, values: Floats) -> None:
        distinct, index = np.unique(ranks, return_inverse=True)
        for rank, total in zip(distinct.tolist(), np.bincount(index, values).tolist(), strict=True):
            setattr(self.ranks[rank], name, getattr(self.ranks[rank], name) + total)

    def _add_mpi(self, batch: pa.RecordBatch, ranks: Integers) -> None:
        wall_s = np.asarray(batch["wall_s"], np.float64)
        outgoing = _is_in(batch, "operation", _OUTGOING)
        self._add("mpi_s", ranks, wall_s)
        self._add("setup_s", ranks, wall_s * _is_in(batch, "call", _SETUP))
        self._add("file_s", ranks, wall_s * np.asarray(pc.starts_with(batch["call"], "MPI_File")))
        self._add("transfers", ranks, outgoing * column_of(batch, "transfers"))
        self._add("bytes", ranks, outgoing * column_of(batch, "bytes"))
        for row in batch.filter(
            pc.is_in(batch["operation"], pa.array(["read", "write"]))
        ).to_pylist():
            self._add_accesses(f"[{row['call']}]", row["transfers"], row["bytes"], row["wall_s"])

    def _add_mpi_size(self, batch: pa.RecordBatch, ranks: Integers) -> None:
        is_tiny = np.asarray(batch["up_to_bytes"].fill_null(1 << 62)) <= TINY_MESSAGE_BYTES
        tiny = _is_in(batch, "operation", _OUTGOING) * is_tiny * column_of(batch, "transfers")
        self._add("tiny_transfers", ranks, tiny)
        for call, count in zip(batch["call"].to_pylist(), tiny.tolist(), strict=True):
            self.tiny_by_call[str(call)] += int(count)

    def _add_file(self, batch: pa.RecordBatch, ranks: Integers) -> None:
        for row in batch.drop_columns(["read_sizes", "write_sizes"]).to_pylist():
            for verb, moved in (("read", "bytes_read"), ("write", "bytes_written")):
                calls, wall_s = row[f"{verb}s"], row[f"{verb}_s"]
                wall_s += row["sync_s"] if verb == "write" else 0
                if not _is_buffered(row, calls, wall_s):
                    wall_s += row["metadata_s"] * calls / max(1, row["reads"] + row["writes"])
                    self._add_accesses(row["path"], calls, row[moved], wall_s)

    def _add_accesses(self, path: str, calls: int, moved: int, wall_s: float) -> None:
        if calls and moved < calls * TINY_ACCESS_BYTES:
            accesses = self.tiny_by_file[path]
            accesses.calls += calls
            accesses.bytes += moved
            accesses.wall_s += wall_s


def _is_buffered(file: Row, calls: int, wall_s: float) -> bool:
    is_flushed = file["syncs"] * 4 > calls
    return file["interface"] == "stdio" and not is_flushed and wall_s < calls * _UNBUFFERED_S
