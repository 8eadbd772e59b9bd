"""Sums each rank's time in MPI. Its tables pass through, and process/waits finds the waits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perflow.model.sums import column_of
from perflow.process.context import NodeContext, Summarizer
from perflow.tables.sources.mpi import MPI_SETUP_CALLS


class MpiSummarizer(Summarizer):
    def add_node(self, node: NodeContext) -> None:
        for batch in node.file.batches("mpi"):
            ranks, index = np.unique(node.rank_of[column_of(batch, "process")], return_inverse=True)
            wall_s = np.asarray(batch["wall_s"], np.float64)
            is_setup = np.asarray(pc.is_in(batch["call"], pa.array(MPI_SETUP_CALLS)))
            totals = (np.bincount(index, each).tolist() for each in (wall_s, wall_s * is_setup))
            for rank, mpi_s, setup_s in zip(ranks.tolist(), *totals, strict=True):
                self.run.ranks[rank].mpi_s += mpi_s
                self.run.ranks[rank].setup_s += setup_s


SUMMARIZER = MpiSummarizer
