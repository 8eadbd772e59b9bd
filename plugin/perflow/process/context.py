"""The interface of a source's summarizer, which turns node tables into published ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from perflow.model.call_paths import CallPaths
from perflow.model.sums import Integers, column_of
from perflow.process.facts import RunFacts
from perflow.process.frames import COMPLETE, NodeFrames
from perflow.process.source_locations import Variables
from perflow.store.nodefile import NodeFile
from perflow.store.schema import Row, from_arrays, from_rows
from perflow.tables.catalog import TABLES


@dataclass(frozen=True)
class RunWriter:
    """Takes one run's rows for the published tables, and gives them its id."""

    run_id: str
    write: Callable[[str, pa.Table], None]

    def add_rows(self, table: str, rows: Iterable[Row]) -> None:
        if own := [row | {"run_id": self.run_id} for row in rows]:
            self.write(table, from_rows(TABLES[table], own))

    def add_arrays(self, table: str, count: int, arrays: Mapping[str, Any]) -> None:
        self.write(table, from_arrays(TABLES[table], count, {**arrays, "run_id": self.run_id}))


@dataclass
class RankNotes:
    """What sources learn of a rank that its verdict needs."""

    mpi_s: float = 0
    setup_s: float = 0  # in starting and ending MPI, which efficiencies leave out
    largest_team: int = 0  # of the threads or workers that share a notable part of its work
    is_crowded: bool = False  # it has a pool with more workers than CPUs


@dataclass(frozen=True)
class RunContext:
    facts: RunFacts
    variables: Variables
    out: RunWriter
    ranks: defaultdict[int, RankNotes] = field(default_factory=lambda: defaultdict(RankNotes))


@dataclass(frozen=True)
class NodeContext:
    """The file's process N is `processes[N]`, and has the rank `rank_of[N]`, or -1 for none."""

    file: NodeFile
    step: Row
    processes: list[Row]
    first_id: int  # the run's id of process 0
    rank_of: Integers
    start_us: int  # the run's start, by this node's clock
    frames: NodeFrames
    paths: CallPaths  # the whole run's
    out: RunWriter

    def leaves_of(self, batch: pa.RecordBatch) -> Integers:
        """Of samples: each one's frame, above 8 bits of its status."""
        leaves = column_of(batch, "frame") << 8 | column_of(batch, "status")
        if self.frames.marks:
            threads = column_of(batch, "process") << 32 | column_of(batch, "thread")
            distinct, index = np.unique(threads, return_inverse=True)
            marks = [self.frames.marks.get(divmod(n, 1 << 32), 0) for n in distinct.tolist()]
            marked = np.array(marks, np.int64)[index]
            leaves = np.where(marked, marked << 8 | COMPLETE, leaves)
        return leaves

    def path_ids_of(self, leaves: Integers) -> Integers:
        found = [
            self.frames.path_id(self.paths, leaf >> 8, leaf & 0xFF) for leaf in leaves.tolist()
        ]
        return np.array(found, np.int64)

    def path_of_wall(self, row: Row) -> int | None:
        mark = self.frames.marks.get((row["process"], row["thread"]))
        frame, status = (mark, COMPLETE) if mark else (row["frame"], row["status"])
        return None if frame is None else self.frames.path_id(self.paths, frame, status)

    def pass_through(self, table: str, batch: pa.RecordBatch, more: Row | None = None) -> None:
        """Publish rows of the file, with ranks for its processes and seconds for its instants.

        Columns that `table` lacks are left out, and `more` adds or replaces some.
        """
        processes = column_of(batch, "process")
        ranks = self.rank_of[processes]
        arrays: Row = {name: batch[name] for name in batch.schema.names if name in TABLES[table]}
        arrays["process_id"] = processes + self.first_id
        arrays["rank"] = pa.array(ranks, mask=ranks < 0)
        if "time_us" in batch.schema.names and not batch["time_us"].null_count:
            arrays["time_s"] = (column_of(batch, "time_us") - self.start_us).clip(0) / 1e6
        self.out.add_arrays(table, len(batch), arrays | (more or {}))


class Summarizer:
    """One is made for each run."""

    def __init__(self, run: RunContext) -> None:
        self.run = run

    def add_node(self, node: NodeContext) -> None:
        """Called for each node file. Rows that belong to it alone should be written now."""

    def finish(self) -> None:
        """Called after the last node file, and before the verdict is made."""
