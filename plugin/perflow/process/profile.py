"""A run's samples, summed by call path, thread and time."""

import itertools
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from perflow.model.call_paths import CallPaths, Function
from perflow.model.categories import CATEGORIES, is_lock_call
from perflow.model.sums import Integers, Sums, column_of, sum_by
from perflow.process.context import NodeContext, RunWriter
from perflow.process.frames import NodeFrames
from perflow.process.source_locations import Names, SourceLocation
from perflow.process.thread_shares import Pauses, ThreadShares, Wall
from perflow.process.totals import FIRST_EVENT, SAMPLES, WEIGHT, function_rows, location_rows
from perflow.process.waits.blame import Blame
from perflow.store.nodefile import NodeFile
from perflow.store.schema import Row
from perflow.symbols.names import module_name
from perflow.tables.samples import CONTENDED

_MOST_TIME_STEPS = 200
_SHORTEST_STEP_US = 10_000
_MPI = CATEGORIES.index("mpi")


def time_step_us(elapsed_s: float) -> int:
    """The shortest of 10 ms, 20 ms, 50 ms, 100 ms and so on that gives few enough steps."""
    steps = (_SHORTEST_STEP_US * 10**power * n for power in itertools.count() for n in (1, 2, 5))
    return int(next(step for step in steps if elapsed_s * 1e6 <= step * _MOST_TIME_STEPS))


class Profile:
    """Takes a run's node files one by one, and emits the rows that belong to each at once."""

    def __init__(
        self,
        out: RunWriter,
        names: Names,
        events: list[str],
        span_us: tuple[int, int],
        blame: Blame,
        threads: list[Row],
    ) -> None:
        self._out, self._names, self._events, self._span_us = out, names, events, span_us
        self._step_us = time_step_us((span_us[1] - span_us[0]) / 1e6)
        self.paths = CallPaths()
        self.shares = ThreadShares(self.paths, blame, threads)
        self._by_path = Sums(1, FIRST_EVENT + len(events))
        self._by_location: Counter[SourceLocation] = Counter()
        self._modules: dict[tuple[str, str | None], tuple[str, str | None]] = {}
        self._traits: dict[Function, Row] = defaultdict(dict)
        self._readable: dict[tuple[str, str | None] | None, bool] = {}
        self.samples_by_process: Counter[int] = Counter()
        self.weight_us_by_process: Counter[int] = Counter()

    def read_frames(self, node: NodeFile, *, folds: bool) -> NodeFrames:
        frames = NodeFrames.read(node, self._names, self.paths, folds=folds)
        for row in node.rows("module"):
            name = row["path"] if row["language"] else module_name(row["path"])
            self._modules[row["path"], row["binary"]] = name, row["build_id"]
        for location in set(frames.locations):
            self._readable[location.binary] = location.readable
            if location.language != "native":
                self._traits[location.functions[-1]]["language"] = location.language
            if location.is_unoptimized is not None:
                self._traits[location.functions[-1]]["is_unoptimized"] = location.is_unoptimized
        return frames

    def add_node(self, node: NodeContext) -> None:
        self._add_pauses(node)
        self._add_walls(node)
        by_thread = Sums(3, FIRST_EVENT + len(self._events))
        by_time = Sums(4, FIRST_EVENT)
        events = node.step["events"]
        counts = [f"count_{events.index(e)}" if e in events else "" for e in self._events]
        read = "process", "thread", "frame", "status", "time_us", "samples", "weight_us"
        for batch in node.file.batches("sample", [*read, *filter(None, counts)]):
            values = np.stack(
                [column_of(batch, name) for name in ("samples", "weight_us", *counts)]
            )
            self._add_samples(node, batch, values, by_thread, by_time)
        self.shares.finish_node(node.step["host"], self._out)
        self._emit_node(by_thread, by_time, node.first_id, node.rank_of)

    def _add_samples(
        self,
        node: NodeContext,
        batch: pa.RecordBatch,
        values: Integers,
        by_thread: Sums,
        by_time: Sums,
    ) -> None:
        leaves, index = np.unique(node.leaves_of(batch), return_inverse=True)
        for leaf, weight in zip(leaves.tolist(), np.bincount(index, values[WEIGHT]), strict=True):
            self._by_location[node.frames.locations[leaf >> 8]] += int(weight)
        processes, threads = column_of(batch, "process"), column_of(batch, "thread")
        keys = [processes, threads, node.path_ids_of(leaves)[index]]
        if batch["time_us"].null_count:
            by_thread.add(keys, values)
            return
        times = column_of(batch, "time_us")
        corrected = (times - node.step["clock_offset_ns"] // 1000).clip(*self._span_us)
        steps = (corrected - self._span_us[0]) // self._step_us
        # numpy sorts outside Python's lock.
        with ThreadPoolExecutor(1) as beside:
            summing = [
                beside.submit(by_thread.add, keys, values),
                beside.submit(by_time.add, [*keys, steps], values[:FIRST_EVENT]),
            ]
            placed = [processes + node.first_id, threads, times, values[WEIGHT], keys[2]]
            self.shares.add_samples(node.step["host"], node.rank_of[processes], placed)
        for each in summing:
            each.result()

    def _wall(self, node: NodeContext, row: Row, path: int | None) -> Wall:
        is_system = row["state"] == "system"
        return Wall(
            thread=(node.first_id + row["process"], row["thread"]),
            state=row["state"],
            wait=row["wait"],
            path_id=path,
            category="compute" if path is None else self.paths.category_of(path),
            wall_s=row["wall_s"],
            is_fault=node.frames.own_location(row["frame"] or 0).is_fault if is_system else None,
            until_s=row["until_us"] and max(0, row["until_us"] - node.start_us) / 1e6,
        )

    def _add_walls(self, node: NodeContext) -> None:
        ids, locks = [], []
        for row in node.file.rows("wall"):
            if (rank := int(node.rank_of[row["process"]])) < 0:
                continue
            path = node.path_of_wall(row)
            ids += [] if path is None else [path]
            process_id = node.first_id + row["process"]
            if row["state"] != CONTENDED:
                self.shares.ranks[rank].walls.append(self._wall(node, row, path))
            elif path is not None and any(is_lock_call(f) for f, _ in self.paths[path].functions):
                own = {key: row[key] for key in ("thread", "wall_s")}
                locks.append(own | {"rank": rank, "process_id": process_id, "path_id": path})
        self._out.add_rows("path_locks", locks)
        if ids:  # so that every path has its column of sums
            zeros = np.zeros((FIRST_EVENT + len(self._events), len(ids)), np.int64)
            self._by_path.add([np.array(ids, np.int64)], zeros)

    def _add_pauses(self, node: NodeContext) -> None:
        callers = None
        for batch in node.file.batches("pause"):
            if callers is None:
                callers = {
                    (r["process"], r["thread"]) for r in node.file.rows("thread") if r["mpi_s"]
                }
            keys = column_of(batch, "frame") << 8 | column_of(batch, "status")
            leaves, index = np.unique(keys, return_inverse=True)
            stacks = [(node.frames.path_nodes[leaf >> 8], leaf & 0xFF) for leaf in leaves.tolist()]
            calls = np.array([self.paths.wrapped_call(inner) for inner, _ in stacks], object)
            ids = np.array(
                [self.paths.path_id(self.paths.outside_wrappers(n), status) for n, status in stacks]
            )
            self._by_path.add(
                [ids], np.zeros((FIRST_EVENT + len(self._events), len(ids)), np.int64)
            )
            processes, threads = column_of(batch, "process"), column_of(batch, "thread")
            spans = np.stack([column_of(batch, "began_ns"), column_of(batch, "ended_ns")])
            order = np.lexsort((threads, processes))
            # MPI's own pauses, such as its helper threads', hold nobody up.
            order = order[self.paths.kinds_of(ids[index[order]])[0] != _MPI]
            cuts = np.flatnonzero(np.diff(processes[order]) | np.diff(threads[order])) + 1
            for own in np.split(order, cuts) if len(order) else ():
                process, thread = int(processes[own[0]]), int(threads[own[0]])
                if (rank := int(node.rank_of[process])) >= 0:
                    pauses = Pauses(
                        thread=(node.first_id + process, thread),
                        calls_mpi=(process, thread) in callers,
                        spans_ns=spans[:, own],
                        paths=ids[index[own]],
                        calls=calls[index[own]].tolist(),
                    )
                    self.shares.add_pauses(node.step["host"], rank, pauses)

    def _emit_node(self, by_thread: Sums, by_time: Sums, first_id: int, rank_of: Integers) -> None:
        def emit(table: str, keys: Integers, kept: Integers, **columns: object) -> None:
            process, thread, path = keys[:3, kept]
            rank = pa.array(rank_of[process], mask=rank_of[process] < 0)
            arrays = {"rank": rank, "process_id": process + first_id}
            arrays |= {"thread": thread, "path_id": path}
            self._out.add_arrays(table, len(kept), arrays | columns)

        keys, values = by_thread.result()
        self._by_path.add([keys[2]], values)
        (processes,), totals = sum_by(keys[:1], values[:FIRST_EVENT])
        for process, samples, weight in zip(processes.tolist(), *totals.tolist(), strict=True):
            self.samples_by_process[first_id + process] = samples
            self.weight_us_by_process[first_id + process] = weight
        kept = np.flatnonzero(values[SAMPLES])
        emit(
            "path_samples",
            keys,
            kept,
            samples=values[SAMPLES, kept],
            cpu_s=values[WEIGHT, kept] / 1e6,
        )
        for event, counted in zip(self._events, values[FIRST_EVENT:], strict=True):
            kept = np.flatnonzero(counted)
            emit("path_events", keys, kept, event=event, value=counted[kept])
        keys, values = by_time.result()
        kept = np.flatnonzero(values[SAMPLES])
        emit(
            "path_times",
            keys,
            kept,
            time_s=keys[3, kept] * self._step_us / 1e6,
            width_s=self._step_us / 1e6,
            samples=values[SAMPLES, kept],
            cpu_s=values[WEIGHT, kept] / 1e6,
        )

    @property
    def unsymbolized_s(self) -> float:
        return (
            sum(weight for location, weight in self._by_location.items() if not location.named)
            / 1e6
        )

    def finish(self, counted_events: set[str]) -> None:
        events = {
            row: event
            for row, event in enumerate(self._events, FIRST_EVENT)
            if event in counted_events
        }
        for table, rows in itertools.chain(
            function_rows(self.paths, self._by_path.result()[1], events, self._traits),
            location_rows(self._by_location, self._modules, self._readable),
        ):
            self._out.add_rows(table, rows)
        self._out.add_rows("path_waits", self.shares.charge())
