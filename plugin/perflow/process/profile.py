"""A run's samples, summed by call path, thread and time."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from perflow.process.paths import STATUS_NAMES, CallPaths
from perflow.process.places import NOWHERE, Names, Place
from perflow.process.sums import Integers, Sums, sum_by
from perflow.process.totals import FIRST_EVENT, SAMPLES, WEIGHT, function_rows, place_rows
from perflow.store.nodefile import NodeFile
from perflow.store.schema import TABLES, from_arrays, from_rows

Emit = Callable[[str, pa.Table], None]

_MOST_TIME_STEPS = 200
_SHORTEST_STEP_US = 10_000
_ELIDED = next(number for number, name in STATUS_NAMES.items() if name == "elided")


def time_step_us(elapsed_s: float) -> int:
    """The shortest of 10 ms, 20 ms, 50 ms, 100 ms and so on that gives few enough steps."""
    steps = (_SHORTEST_STEP_US * 10**power * n for power in itertools.count() for n in (1, 2, 5))
    return int(next(step for step in steps if elapsed_s * 1e6 <= step * _MOST_TIME_STEPS))


def _column(batch: pa.RecordBatch, name: str) -> Integers:
    if name not in batch.schema.names or batch[name].null_count == len(batch):
        return np.zeros(len(batch), np.int64)
    column = batch[name].fill_null(0) if batch[name].null_count else batch[name]
    return np.asarray(column, np.int64)


class Profile:
    """Takes a run's node files one by one, and emits the rows that belong to each at once."""

    def __init__(
        self, run_id: str, names: Names, events: list[str], span_us: tuple[int, int], emit: Emit
    ) -> None:
        self._run_id, self._names, self._events, self._emit = run_id, names, events, emit
        self._span_us = span_us
        self._step_us = time_step_us((span_us[1] - span_us[0]) / 1e6)
        self._paths = CallPaths()
        self._by_path = Sums(1, FIRST_EVENT + len(events))
        self._by_place: Counter[Place] = Counter()
        self._modules: dict[tuple[str, str | None], str | None] = {}
        self.samples_by_process: Counter[int] = Counter()
        self.weight_us_by_process: Counter[int] = Counter()

    def _read_frames(self, node: NodeFile) -> tuple[list[int], list[int], list[Place]]:
        """For each of the file's frames: its parent, its node among the paths, and its place."""
        places_in: dict[int, dict[int, Place]] = defaultdict(dict)
        for row in node.rows("module"):
            binary = row["path"], row["binary"]
            self._modules[binary] = row["build_id"]
            places_in[row["module"]] = self._names.get(binary, {})
        parents, nodes, places = [0], [0], [NOWHERE]
        for batch in node.batches("frame"):
            columns = (batch[name].to_pylist() for name in ("parent", "module", "address"))
            for parent, module, address in zip(*columns, strict=True):
                place = places_in[module].get(address, NOWHERE)
                parents.append(parent)
                nodes.append(self._paths.extend(nodes[parent], place.functions))
                places.append(place)
        return parents, nodes, places

    def add_node(
        self, node: NodeFile, events: list[str], first_id: int, ranks: list[int | None]
    ) -> None:
        """`events` are the file's own. Its process N has the id `first_id` + N and `ranks[N]`."""
        parents, nodes, places = self._read_frames(node)

        def path_id(frame: int, status: int) -> int:
            if status != _ELIDED:
                return self._paths.path_id(nodes[frame], status)
            functions = (("[elided]", None), *places[frame].functions)
            return self._paths.path_id(self._paths.extend(nodes[parents[frame]], functions), status)

        by_thread = Sums(3, FIRST_EVENT + len(self._events))
        by_time = Sums(4, FIRST_EVENT)
        counts = [f"count_{events.index(e)}" if e in events else "" for e in self._events]
        for batch in node.batches("sample"):
            values = np.stack([_column(batch, name) for name in ("samples", "weight_us", *counts)])
            frames = _column(batch, "frame")
            leaves, index = np.unique(frames << 8 | _column(batch, "status"), return_inverse=True)
            ids = np.array([path_id(leaf >> 8, leaf & 0xFF) for leaf in leaves.tolist()], np.int64)
            for leaf, weight in zip(
                leaves.tolist(), np.bincount(index, values[WEIGHT]), strict=True
            ):
                self._by_place[places[leaf >> 8]] += int(weight)
            keys = [_column(batch, "process"), _column(batch, "thread"), ids[index]]
            by_thread.add(keys, values)
            if not batch["time_us"].null_count:
                times = _column(batch, "time_us").clip(*self._span_us) - self._span_us[0]
                by_time.add([*keys, times // self._step_us], values[:FIRST_EVENT])
        self._emit_node(by_thread, by_time, first_id, ranks)

    def _emit_node(
        self, by_thread: Sums, by_time: Sums, first_id: int, ranks: list[int | None]
    ) -> None:
        rank_of = np.array([-1 if rank is None else rank for rank in ranks], np.int64)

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

    def finish(self, counted_events: set[str]) -> None:
        events = {
            row: event
            for row, event in enumerate(self._events, FIRST_EVENT)
            if event in counted_events
        }
        for table, rows in itertools.chain(
            function_rows(self._paths, self._by_path.result()[1], events),
            place_rows(self._by_place, self._modules, self._names),
        ):
            self._emit(
                table, from_rows(TABLES[table], (row | {"run_id": self._run_id} for row in rows))
            )
