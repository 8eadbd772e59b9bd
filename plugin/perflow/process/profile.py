"""A run's samples, summed by call path, thread and time."""

import itertools
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from perflow.process.categories import CATEGORIES
from perflow.process.moments import Moments
from perflow.process.parallel import ParallelRegions
from perflow.process.paths import STATUS_NAMES, CallPaths
from perflow.process.places import NOWHERE, Names, Place, given_places
from perflow.process.sums import Emit, Integers, Sums, column_of, sum_by
from perflow.process.totals import FIRST_EVENT, SAMPLES, WEIGHT, function_rows, place_rows
from perflow.process.waits.blame import Blame
from perflow.store.nodefile import NodeFile
from perflow.store.schema import TABLES, Row, from_arrays, from_rows

_MOST_TIME_STEPS = 200
_SHORTEST_STEP_US = 10_000
_COMPUTE = CATEGORIES.index("compute")
_ELIDED = next(number for number, name in STATUS_NAMES.items() if name == "elided")


def time_step_us(elapsed_s: float) -> int:
    """The shortest of 10 ms, 20 ms, 50 ms, 100 ms and so on that gives few enough steps."""
    steps = (_SHORTEST_STEP_US * 10**power * n for power in itertools.count() for n in (1, 2, 5))
    return int(next(step for step in steps if elapsed_s * 1e6 <= step * _MOST_TIME_STEPS))


class Profile:
    """Takes a run's node files one by one, and emits the rows that belong to each at once."""

    def __init__(
        self,
        run_id: str,
        names: Names,
        events: list[str],
        span_us: tuple[int, int],
        blame: Blame,
        emit: Emit,
    ) -> None:
        self._run_id, self._names, self._events, self._emit = run_id, names, events, emit
        self._span_us = span_us
        self._step_us = time_step_us((span_us[1] - span_us[0]) / 1e6)
        self.paths = CallPaths()
        self.moments = Moments(self.paths, blame)
        self.parallel = ParallelRegions()
        self.compute_instructions: Counter[int] = Counter()  # by rank
        self._by_path = Sums(1, FIRST_EVENT + len(events))
        self._by_place: Counter[Place] = Counter()
        self._modules: dict[tuple[str, str | None], str | None] = {}
        self._readable: dict[tuple[str, str | None] | None, bool] = {}
        self.samples_by_process: Counter[int] = Counter()
        self.weight_us_by_process: Counter[int] = Counter()

    def _read_frames(self, node: NodeFile) -> tuple[list[int], list[int], list[Place]]:
        """For each of the file's frames: its parent, its node among the paths, and its place."""
        places_in = given_places(node)
        for row in node.rows("module"):
            binary = row["path"], row["binary"]
            self._modules[binary] = row["build_id"]
            places_in.setdefault(row["module"], self._names.get(binary, {}))
        parents, nodes, places = [0], [0], [NOWHERE]
        for batch in node.batches("frame"):
            columns = (batch[name].to_pylist() for name in ("parent", "module", "address"))
            for parent, module, address in zip(*columns, strict=True):
                place = places_in[module].get(address, NOWHERE)
                parents.append(parent)
                nodes.append(self.paths.extend(nodes[parent], place.functions))
                places.append(place)
        self._readable |= {place.binary: place.readable for place in places}
        return parents, nodes, places

    def add_node(
        self, node: NodeFile, step: Row, processes: list[Row], rank_of: Integers
    ) -> tuple[list[int], list[Place]]:
        """Its process N is `processes[N]`, with `rank_of[N]`, which is -1 for none.

        Returns the parent and the place of each of its frames.
        """
        events, host = step["events"], step["host"]
        first_id = processes[0]["process_id"] if processes else 0
        parents, nodes, places = self._read_frames(node)

        def path_id(frame: int, status: int) -> int:
            if status != _ELIDED:
                return self.paths.path_id(nodes[frame], status)
            functions = (("[elided]", None), *places[frame].functions)
            return self.paths.path_id(self.paths.extend(nodes[parents[frame]], functions), status)

        by_thread = Sums(3, FIRST_EVENT + len(self._events))
        by_time = Sums(4, FIRST_EVENT)
        counts = [f"count_{events.index(e)}" if e in events else "" for e in self._events]
        for batch in node.batches("sample"):
            values = np.stack(
                [column_of(batch, name) for name in ("samples", "weight_us", *counts)]
            )
            frames = column_of(batch, "frame")
            leaves, index = np.unique(frames << 8 | column_of(batch, "status"), return_inverse=True)
            ids = np.array([path_id(leaf >> 8, leaf & 0xFF) for leaf in leaves.tolist()], np.int64)
            for leaf, weight in zip(
                leaves.tolist(), np.bincount(index, values[WEIGHT]), strict=True
            ):
                self._by_place[places[leaf >> 8]] += int(weight)
            keys = [column_of(batch, "process"), column_of(batch, "thread"), ids[index]]
            by_thread.add(keys, values)
            if not batch["time_us"].null_count:
                times = column_of(batch, "time_us")
                placed = [keys[0] + first_id, keys[1], times, values[WEIGHT], keys[2]]
                self.moments.add_samples(host, rank_of[keys[0]], placed)
                times = (times - step["clock_offset_ns"] // 1000).clip(*self._span_us)
                by_time.add(
                    [*keys, (times - self._span_us[0]) // self._step_us], values[:FIRST_EVENT]
                )
        self.moments.flush(host)
        self._emit_node(by_thread, by_time, first_id, rank_of)
        self.parallel.add_node(node.rows("parallel"), places, processes)
        callers = {(row["process"], row["thread"]) for row in node.rows("thread") if row["mpi_s"]}
        for batch in node.batches("pause"):
            self._add_pauses(batch, host, rank_of, nodes, callers)
        return parents, places

    def _add_pauses(
        self,
        batch: pa.RecordBatch,
        host: str,
        rank_of: Integers,
        nodes: list[int],
        callers: set[tuple[int, int]],
    ) -> None:
        keys = column_of(batch, "frame") << 8 | column_of(batch, "status")
        leaves, index = np.unique(keys, return_inverse=True)
        ids = np.array(
            [
                self.paths.path_id(self.paths.outside_wrappers(nodes[leaf >> 8]), leaf & 0xFF)
                for leaf in leaves.tolist()
            ]
        )
        self._by_path.add([ids], np.zeros((FIRST_EVENT + len(self._events), len(ids)), np.int64))
        processes, threads = column_of(batch, "process"), column_of(batch, "thread")
        spans = np.stack([column_of(batch, "began_ns"), column_of(batch, "ended_ns")])
        order = np.lexsort((threads, processes))
        cuts = np.flatnonzero(np.diff(processes[order]) | np.diff(threads[order])) + 1
        for own in np.split(order, cuts):
            process, thread = int(processes[own[0]]), int(threads[own[0]])
            if (rank := int(rank_of[process])) >= 0:
                calls_mpi = (process, thread) in callers
                self.moments.add_pauses(
                    host, rank, spans[:, own], ids[index[own]], calls_mpi=calls_mpi
                )

    def _emit_node(self, by_thread: Sums, by_time: Sums, first_id: int, rank_of: Integers) -> None:
        def emit(table: str, keys: Integers, kept: Integers, **columns: object) -> None:
            process, thread, path = keys[:3, kept]
            rank = pa.array(rank_of[process], mask=rank_of[process] < 0)
            arrays = {"run_id": self._run_id, "rank": rank, "process_id": process + first_id}
            arrays |= {"thread": thread, "path_id": path}
            self._emit(table, from_arrays(TABLES[table], len(kept), arrays | columns))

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
            if event == "instructions":
                kept = kept[self.paths.kinds_of(keys[2, kept])[0] == _COMPUTE]
                (ranks,), (sums,) = sum_by(rank_of[keys[:1, kept]], counted[np.newaxis, kept])
                self.compute_instructions.update(
                    dict(zip(ranks.tolist(), sums.tolist(), strict=True))
                )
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
        return sum(weight for place, weight in self._by_place.items() if not place.named) / 1e6

    def compute_events(self) -> dict[str, dict[str, float]]:
        """Each function's own events, on the paths that compute."""
        functions: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        (ids,), sums = self._by_path.result()
        counted = (self.paths.kinds_of(ids)[0] == _COMPUTE) & sums[FIRST_EVENT:].any(axis=0)
        for path, values in zip(ids[counted].tolist(), sums[FIRST_EVENT:, counted].T, strict=True):
            for event, value in zip(self._events, values.tolist(), strict=True):
                functions[self.paths.leaf_of(path)][event] += value
        return functions

    def finish(self, counted_events: set[str]) -> None:
        events = {
            row: event
            for row, event in enumerate(self._events, FIRST_EVENT)
            if event in counted_events
        }
        for table, rows in itertools.chain(
            function_rows(self.paths, self._by_path.result()[1], events),
            place_rows(self._by_place, self._modules, self._readable),
        ):
            self._emit(
                table, from_rows(TABLES[table], (row | {"run_id": self._run_id} for row in rows))
            )
