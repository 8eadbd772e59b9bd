"""Another profiler's text, whose frames come with their names, made into a node file."""

import gzip
import hashlib
import io
import os
import shlex
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from perflow.errors import DamagedFileError
from perflow.store.nodefile import ROWS_PER_GROUP, NodeWriter
from perflow.store.schema import Row, from_arrays
from perflow.tables.catalog import NODE_TABLES
from perflow.tables.samples import MAX_EVENTS

MOST_DEPTH = 4096
_LONGEST_LINE = 1 << 20
_MOST_CHARACTERS = 16 << 30
_COLUMNS = ("process", "thread", "time_us", "frame", "samples", "weight_us", "event", "count")


class Frame(NamedTuple):
    function: str
    module: str  # a path, or a name
    file: str | None = None
    line: int | None = None


class TextFile:
    """Its lines, however it was saved: with gzip, in UTF-16, with a mark, or with CRLF."""

    def __init__(self, raw: io.BufferedReader, name: str) -> None:
        self.name, self.number = name, 0
        self.digest = hashlib.sha256()
        self._source = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw

    def fault(self, what: str) -> DamagedFileError:
        return DamagedFileError(f"line {self.number:,} of {self.name} {what}.")

    def __iter__(self) -> Iterator[str]:
        read = 0
        try:
            is_wide = self._source.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
            text = io.TextIOWrapper(self._source, "utf-16" if is_wide else "utf-8-sig", "replace")
            while line := text.readline(_LONGEST_LINE + 1):
                self.number += 1
                if len(line) > _LONGEST_LINE:
                    raise self.fault("is over 1 MiB long. Check that it is a profile")
                if (read := read + len(line)) > _MOST_CHARACTERS:
                    raise self.fault("is past 16 GiB. Import a shorter profile")
                if words := line.strip():
                    self.digest.update(f"{words}\n".encode())
                yield line.rstrip()
        except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeError) as error:
            raise DamagedFileError(f"{self.name} is damaged ({error}). Copy it again.") from None


@dataclass(frozen=True)
class Circumstances:
    """What the text does not say, or says wrongly."""

    command: list[str]
    started_ns: int | None
    elapsed_s: float | None
    written_ns: int


def _from_program_on(command: list[str], program: str) -> list[str]:
    """Without a launcher. The kernel keeps 15 bytes of a program's name."""
    starts = (i for i, word in enumerate(command) if os.path.basename(word)[:15] == program)
    return command[next(starts, len(command)) :]


class NamedFrames:
    def __init__(self) -> None:
        self._places: dict[Frame, int] = {}
        self._frames: dict[tuple[int, int], int] = {}

    def of(self, frames: Sequence[Frame]) -> int:
        """The node file's frame for a path, which is outermost first."""
        frame = 0
        for each in frames:
            place = self._places.setdefault(each, len(self._places))
            frame = self._frames.setdefault((frame, place), len(self._frames) + 1)
        return frame

    def write(self, node: NodeWriter) -> None:
        """A place's number stands in for its address."""
        paths = dict.fromkeys(place.module for place in self._places)
        modules = {path: number for number, path in enumerate(paths, 1)}
        node.add_rows("module", [{"module": n, "path": path} for path, n in modules.items()])
        names = [
            place._asdict() | {"module": modules[place.module], "address": number}
            for place, number in self._places.items()
        ]
        node.add_rows("name", names)
        frames = [
            {"frame": frame, "parent": parent, "module": names[place]["module"], "address": place}
            for (parent, place), frame in self._frames.items()
        ]
        node.add_rows("frame", frames)


class NamedProfile:
    def __init__(self, hz: int) -> None:
        self.hz = hz
        self.command: list[str] = []
        self.facts: Row = {}  # of the node file's step
        self.written_ns: int | None = None
        self.events: list[str] = []
        self.programs: list[str] = []  # by process
        self._processes: dict[tuple[int | None, str], int] = {}
        self._threads: dict[tuple[int, int | None], int] = {}
        self._thread_counts: Counter[int] = Counter()
        self._frames = NamedFrames()
        self._samples = {name: array("q") for name in _COLUMNS}

    def __len__(self) -> int:
        return len(self._samples["frame"])

    def thread_of(self, pid: int | None, tid: int | None, program: str) -> tuple[int, int]:
        """A thread may have a name of its own, so a process is named by its main thread."""
        process = self._processes.setdefault((pid, "" if pid else program), len(self.programs))
        if process == len(self.programs):
            self.programs.append(program)
        elif pid == tid:
            self.programs[process] = program
        if (process, tid) not in self._threads:
            self._threads[process, tid] = self._thread_counts[process]
            self._thread_counts[process] += 1
        return process, self._threads[process, tid]

    def add(
        self,
        frames: Sequence[Frame],
        *,
        samples: int,
        weight_us: int,
        thread: tuple[int, int] = (0, 0),
        time_us: int = -1,
        counted: tuple[str, int] | None = None,
    ) -> None:
        """`frames` are outermost first."""
        frame = self._frames.of(frames)
        event, count = counted or ("", 0)
        if event and event not in self.events and len(self.events) < MAX_EVENTS:
            self.events.append(event)
        column = self.events.index(event) if event in self.events else -1
        values = (*thread, time_us, frame, samples, weight_us, column, count)
        for name, value in zip(_COLUMNS, values, strict=True):
            self._samples[name].append(value)

    def add_up_time_steps(self) -> None:
        """Where each time counts from the sample before, as with `perf script --deltatime`."""
        times = np.frombuffer(self._samples["time_us"], np.int64)
        if len(times) > 2 and not times[0] and np.mean(np.diff(times) <= 0) > 0.25:
            np.cumsum(times, out=times)

    def _write_processes(
        self, node: NodeWriter, samples: dict[str, np.ndarray], given: list[str], span: Row
    ) -> None:
        """The ranks are the processes of the program that took the most time."""
        command = given or self.command
        seconds = np.bincount(samples["process"], samples["weight_us"]) / 1e6
        by_program: Counter[str] = Counter()
        for program, spent_s in zip(self.programs or [""], seconds.tolist(), strict=True):
            by_program[program] += spent_s
        main, ranks = by_program.most_common(1)[0][0], 0
        rows: list[Row] = []
        for process, (pid, _) in enumerate(self._processes or [(None, "")]):
            program = self.programs[process] if self.programs else ""
            row = span | {"process": process, "pid": pid, "exe": program, "arguments": [program]}
            if program == main:
                arguments = _from_program_on(command, program) or given or [program]
                row |= {"rank": ranks, "exe": arguments[0], "arguments": arguments}
                ranks += 1
            rows.append(row | {"user_s": float(seconds[process])})
        node.add_rows("process", rows)
        counters = [
            {"process": process, "event": event, "value": int(value), "status": "scaled"}
            for column, event in enumerate(self.events)
            for process, value in enumerate(
                np.bincount(samples["process"], samples["count"] * (samples["event"] == column))
            )
        ]
        node.add_rows("counter", counters)

    def _write_threads(self, node: NodeWriter, samples: dict[str, np.ndarray]) -> None:
        keys, index = np.unique(samples["process"] << 32 | samples["thread"], return_inverse=True)
        spent = dict(zip(keys.tolist(), np.bincount(index, samples["weight_us"]), strict=True))
        rows: list[Row] = [
            {"process": process, "thread": thread, "tid": tid, "system_s": 0.0, "cpus": []}
            | {"user_s": float(spent.get(process << 32 | thread, 0)) / 1e6}
            | {"sampled_event": self.facts.get("spec")}
            for (process, tid), thread in self._threads.items()
        ]
        node.add_rows("thread", rows)

    def write(self, node: NodeWriter, run_id: str, known: Circumstances) -> None:
        samples = {name: np.frombuffer(values, np.int64) for name, values in self._samples.items()}
        order = np.lexsort((samples["time_us"], samples["thread"], samples["process"]))
        samples = {name: values[order] for name, values in samples.items()}
        has_times = bool(samples["time_us"].min() >= 0)
        first_us = int((samples["time_us"] - samples["weight_us"]).min())
        elapsed_s = known.elapsed_s or has_times * (int(samples["time_us"].max()) - first_us) / 1e6
        elapsed_ns = round(elapsed_s * 1e9)
        started_ns = known.started_ns or (self.written_ns or known.written_ns) - elapsed_ns
        span = {
            "started_ns": started_ns,
            "ended_ns": started_ns + elapsed_ns if elapsed_s else None,
        }
        command = known.command or self.command
        step = {"run_id": run_id, "kind": "import", "requested_hz": self.hz, "events": self.events}
        step |= {"command": shlex.join(command) or None}
        node.add_rows("step", [self.facts | step | span | {"spec": None}])
        self._frames.write(node)
        self._write_processes(node, samples, known.command, span)
        self._write_threads(node, samples)
        samples["time_us"] += started_ns // 1000 - first_us
        for first in range(0, len(self), ROWS_PER_GROUP):
            part = {
                name: values[first : first + ROWS_PER_GROUP] for name, values in samples.items()
            }
            arrays: Row = {name: part[name] for name in part.keys() - {"event", "count"}}
            arrays |= {"status": 0} if has_times else {"status": 0, "time_us": None}
            for column in range(len(self.events)):
                arrays[f"count_{column}"] = pa.array(part["count"] * (part["event"] == column))
            node.add("sample", from_arrays(NODE_TABLES["sample"], len(part["frame"]), arrays))
