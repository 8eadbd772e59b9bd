"""Sums a script's seconds by its own line, and keeps its stacks as they were before folding."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from perflow.model.call_paths import STATUS_NAMES, CallPaths
from perflow.model.folding import SCRIPT_LANGUAGES
from perflow.model.scripts import COMPILING, GARBAGE, IMPORTS, is_own_script
from perflow.model.sums import Sums, column_of
from perflow.process.context import NodeContext, RunContext, Summarizer
from perflow.process.frames import NodeFrames
from perflow.process.source_locations import SourceLocation
from perflow.symbols.names import is_system_module
from perflow.tables.samples import CONTENDED
from perflow.tables.sources.interpreters import ACTIVITIES

_Line = tuple[str | None, str | None, str | None, int | None, str | None]
_COLUMNS = ("function", "module", "file", "line", "language")
_NO_LINE: _Line = (None, None, None, None, None)
_MARKS = {GARBAGE: "garbage", COMPILING: "compile"}


def _standing(location: SourceLocation) -> int:
    """A path's line is that of its innermost frame with the highest standing."""
    function, module = location.functions[-1]
    if location.language not in SCRIPT_LANGUAGES or function in _MARKS:
        return 0
    return 3 if is_own_script(module) else 1 if is_system_module(module) else 2


def _lines_of(frames: NodeFrames) -> list[tuple[_Line, str]]:
    """By frame: the line that answers for a path that ends there, and its activity."""
    found = [(_NO_LINE, "native")]
    standings = [0]
    for parent, location in zip(frames.parents[1:], frames.locations[1:], strict=True):
        (line, activity), function = found[parent], location.functions[-1]
        standings.append(max(standings[parent], standing := _standing(location)))
        if standing and standing == standings[-1]:
            line = (*function, location.file, location.line, location.language)
        if function in IMPORTS:
            activity = "import"
        elif activity in ("script", "native"):
            activity = _MARKS.get(function[0], "script" if standing else "native")
        found.append((line, activity))
    return found


class InterpreterSummarizer(Summarizer):
    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._seconds: dict[_Line, Counter[str]] = defaultdict(Counter)
        self._native = CallPaths()

    def _add_samples(self, node: NodeContext, lines: list[tuple[_Line, str]]) -> None:
        path_nodes = [0]
        for parent, location in node.frames.unfolded[1:]:
            path_nodes.append(self._native.extend(path_nodes[parent], location.functions))
        native_of, sums = np.array(path_nodes), Sums(4, 2)
        interpreted = [row["process"] for row in node.file.rows("interpreter")]
        for batch in node.file.batches("sample"):
            weights, processes = column_of(batch, "weight_us"), column_of(batch, "process")
            keys = [processes, column_of(batch, "thread"), native_of[column_of(batch, "frame")]]
            sums.add(
                [*keys, column_of(batch, "status")],
                np.stack([column_of(batch, "samples"), weights]),
            )
            by_frame = np.bincount(
                node.leaves_of(batch) >> 8, weights * np.isin(processes, interpreted)
            )
            for frame in np.flatnonzero(by_frame).tolist():
                line, activity = lines[frame]
                self._seconds[line][activity] += by_frame[frame] / 1e6
        (processes, threads, frames, statuses), (samples, weights) = sums.result()
        ranks = node.rank_of[processes]
        arrays = {"rank": pa.array(ranks, mask=ranks < 0), "process_id": processes + node.first_id}
        arrays |= {"status": [STATUS_NAMES.get(status) for status in statuses.tolist()]}
        arrays |= {
            "thread": threads,
            "frame_id": frames,
            "samples": samples,
            "cpu_s": weights / 1e6,
        }
        node.out.add_arrays("native_samples", len(frames), arrays)

    def _add_walls(self, node: NodeContext, lines: list[tuple[_Line, str]]) -> None:
        """Time in the kernel is partly estimated, so it is cut down to each thread's total."""
        walls = [
            row for row in node.file.rows("wall") if row["frame"] and row["state"] != CONTENDED
        ]
        placed_s: Counter[tuple[int, int]] = Counter()
        for row in walls:
            placed_s[row["process"], row["thread"]] += row["wall_s"] * (row["state"] == "system")
        totals = {
            (row["process"], row["thread"]): row["system_s"] for row in node.file.rows("thread")
        }
        for row in walls:
            thread, (line, activity) = (row["process"], row["thread"]), lines[row["frame"]]
            seconds = row["wall_s"]
            if row["state"] == "system" and seconds:
                seconds *= min(1, (totals.get(thread) or 0) / placed_s[thread])
            if line != _NO_LINE:
                is_import = activity == "import" and row["state"] == "system"
                self._seconds[line][activity if is_import else row["state"]] += seconds

    def add_node(self, node: NodeContext) -> None:
        if node.frames.unfolded[1:]:
            lines = _lines_of(node.frames)
            self._add_samples(node, lines)
            self._add_walls(node, lines)

    def finish(self) -> None:
        self.run.out.add_rows(
            "script_lines",
            (
                dict(zip(_COLUMNS, line, strict=True))
                | {f"{activity}_s": seconds[activity] for activity in ACTIVITIES}
                for line, seconds in self._seconds.items()
            ),
        )
        if tree := self._native.tree()[1:]:
            parents, functions, categories = zip(*tree, strict=True)
            names, modules = zip(*functions, strict=True)
            arrays = {
                "parent_id": parents,
                "function": names,
                "module": modules,
                "category": categories,
            }
            arrays["frame_id"] = tuple(range(1, len(tree) + 1))
            self.run.out.add_arrays("native_frames", len(tree), arrays)


SUMMARIZER = InterpreterSummarizer
