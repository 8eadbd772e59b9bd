"""A run's samples, summed by call path, function, line, module and time."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from perflow.process.paths import STATUS_NAMES, UNKNOWN, CallPaths, Function
from perflow.process.sums import Integers, Sums, sum_by
from perflow.store.nodefile import NodeFile
from perflow.store.schema import TABLES, Row, from_arrays, from_rows
from perflow.store.tablefile import read_table
from perflow.symbols.names import module_name

Emit = Callable[[str, pa.Table], None]

_MOST_TIME_STEPS = 200
_SHORTEST_STEP_US = 10_000
_ELIDED = next(number for number, name in STATUS_NAMES.items() if name == "elided")
# The rows of a matrix of values. Each counted event's follows.
_SAMPLES, _WEIGHT, _FIRST_EVENT = range(3)


@dataclass(frozen=True, slots=True, eq=False)
class Place:
    """What one address of one binary was found to be."""

    functions: tuple[Function, ...]
    file: str | None
    line: int | None
    named: bool
    readable: bool
    binary: tuple[str, str | None] | None


Names = dict[tuple[str, str | None], dict[int, Place]]
_NOWHERE = Place((UNKNOWN,), None, None, named=False, readable=False, binary=None)


def read_names(path: Path) -> Names:
    names: Names = defaultdict(dict)
    for batch in read_table(path) if path.exists() else ():
        for binary, rows in itertools.groupby(
            batch.to_pylist(), lambda r: (r["path"], r["binary"])
        ):
            module = module_name(binary[0])
            for row in rows:
                functions = tuple((name, module) for name in row["functions"])
                names[binary][row["address"]] = Place(
                    functions, row["file"], row["line"], row["named"], row["readable"], binary
                )
    return names


def time_step_us(elapsed_s: float) -> int:
    """The shortest of 10 ms, 20 ms, 50 ms, 100 ms and so on that gives few enough steps."""
    steps = (_SHORTEST_STEP_US * 10**power * n for power in itertools.count() for n in (1, 2, 5))
    return next(step for step in steps if elapsed_s * 1e6 <= step * _MOST_TIME_STEPS)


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
        self._by_path = Sums(1, _FIRST_EVENT + len(events))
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
        parents, nodes, places = [0], [0], [_NOWHERE]
        for batch in node.batches("frame"):
            columns = (batch[name].to_pylist() for name in ("parent", "module", "address"))
            for parent, module, address in zip(*columns, strict=True):
                place = places_in[module].get(address, _NOWHERE)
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

        by_thread = Sums(3, _FIRST_EVENT + len(self._events))
        by_time = Sums(4, _FIRST_EVENT)
        counts = [f"count_{events.index(e)}" if e in events else "" for e in self._events]
        for batch in node.batches("sample"):
            values = np.stack([_column(batch, name) for name in ("samples", "weight_us", *counts)])
            frames = _column(batch, "frame")
            leaves, index = np.unique(frames << 8 | _column(batch, "status"), return_inverse=True)
            ids = np.array([path_id(leaf >> 8, leaf & 0xFF) for leaf in leaves.tolist()], np.int64)
            for leaf, weight in zip(
                leaves.tolist(), np.bincount(index, values[_WEIGHT]), strict=True
            ):
                self._by_place[places[leaf >> 8]] += int(weight)
            keys = [_column(batch, "process"), _column(batch, "thread"), ids[index]]
            by_thread.add(keys, values)
            if not batch["time_us"].null_count:
                times = _column(batch, "time_us").clip(*self._span_us) - self._span_us[0]
                by_time.add([*keys, times // self._step_us], values[:_FIRST_EVENT])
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
        (processes,), totals = sum_by(keys[:1], values[:_FIRST_EVENT])
        for process, samples, weight in zip(processes.tolist(), *totals.tolist(), strict=True):
            self.samples_by_process[first_id + process] = samples
            self.weight_us_by_process[first_id + process] = weight
        kept = np.flatnonzero(values[_SAMPLES])
        emit(
            "path_samples",
            keys,
            kept,
            samples=values[_SAMPLES, kept],
            cpu_s=values[_WEIGHT, kept] / 1e6,
        )
        for event, counted in zip(self._events, values[_FIRST_EVENT:], strict=True):
            kept = np.flatnonzero(counted)
            emit("path_events", keys, kept, event=event, value=counted[kept])
        keys, values = by_time.result()
        kept = np.flatnonzero(values[_SAMPLES])
        emit(
            "path_times",
            keys,
            kept,
            time_s=keys[3, kept] * self._step_us / 1e6,
            width_s=self._step_us / 1e6,
            samples=values[_SAMPLES, kept],
            cpu_s=values[_WEIGHT, kept] / 1e6,
        )

    def _emit_rows(self, table: str, rows: list[Row]) -> None:
        self._emit(
            table, from_rows(TABLES[table], ({"run_id": self._run_id} | row for row in rows))
        )

    @property
    def unsymbolized_s(self) -> float:
        return sum(weight for place, weight in self._by_place.items() if not place.named) / 1e6

    def finish(self, counted_events: set[str]) -> None:
        self._emit_functions(counted_events)
        self._emit_places()

    def _emit_functions(self, counted_events: set[str]) -> None:
        path_rows = []
        own: dict[Function, list[int]] = defaultdict(list)
        within: dict[Function, list[int]] = defaultdict(list)
        weight_as: dict[Function, Counter[str]] = defaultdict(Counter)
        values = self._by_path.result()[1]
        weights = values[_WEIGHT].tolist()
        for path_id, path in enumerate(self._paths):
            path_rows.append(
                {
                    "path_id": path_id,
                    "frames": [name for name, _ in path.functions],
                    "modules": [module for _, module in path.functions],
                    "category": path.categories[-1],
                    "status": path.status,
                }
            )
            if len(path_rows) == 4096:
                self._emit_rows("paths", path_rows)
                path_rows = []
            own[path.functions[-1]].append(path_id)
            # As a dictionary, so that a recursive function counts once.
            for function, category in dict(
                zip(path.functions, path.categories, strict=True)
            ).items():
                if function[1]:
                    within[function].append(path_id)
                    weight_as[function][category] += weights[path_id]
        self._emit_rows("paths", path_rows)

        functions, events = [], []
        for function, path_ids in within.items():
            name = {"function": function[0], "module": function[1]}
            total = values[:, path_ids].sum(axis=1).tolist()
            self_ = values[:, own[function]].sum(axis=1).tolist()
            category = weight_as[function].most_common(1)[0][0]
            seconds = {"self_s": self_[_WEIGHT] / 1e6, "total_s": total[_WEIGHT] / 1e6}
            functions.append(name | {"category": category} | seconds)
            events += [
                name | {"event": event, "self_value": self_[row], "total_value": total[row]}
                for row, event in enumerate(self._events, _FIRST_EVENT)
                if event in counted_events
            ]
        self._emit_rows("functions", functions)
        self._emit_rows("function_events", events)

    def _emit_places(self) -> None:
        lines: Counter[tuple[str, str | None, str | None, int | None]] = Counter()
        in_module: Counter[object] = Counter()
        unnamed: Counter[object] = Counter()
        for place, weight in self._by_place.items():
            lines[*place.functions[-1], place.file, place.line] += weight
            in_module[place.binary] += weight
            unnamed[place.binary] += 0 if place.named else weight
        self._emit_rows(
            "lines",
            [
                {
                    "function": function,
                    "module": module,
                    "file": file,
                    "line": line,
                    "self_s": weight / 1e6,
                }
                for (function, module, file, line), weight in lines.items()
                if weight
            ],
        )
        self._emit_rows(
            "modules",
            [
                {
                    "module": module_name(binary[0]),
                    "path": binary[0],
                    "build_id": build_id,
                    "self_s": in_module[binary] / 1e6,
                    "unsymbolized_s": unnamed[binary] / 1e6,
                    "readable": next(
                        (p.readable for p in self._names.get(binary, {}).values()), None
                    ),
                }
                for binary, build_id in self._modules.items()
            ],
        )
