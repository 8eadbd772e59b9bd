"""Turns the log of one traced process into its threads' records.

Valgrind runs one thread at a time, and logs whose turn it is. It makes a program about a thousand
times slower, so the timestamps count instructions instead, plus the time when all threads slept.
"""

import ctypes
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from perflow.errors import DamagedFileError, PerFlowError
from perflow.trace import lackey, native
from perflow.trace.files import MOST_THREADS
from perflow.trace.modules import Module, Process, module_at
from perflow.trace.records import RECORD
from perflow.trace.settings import Extent
from perflow.trace.writer import Output, ThreadWriter

_INSTRUCTIONS_PER_US = 1000
_US_FROM_1601_TO_1970 = 11_644_473_600 * 10**6
# The log has milliseconds, so a gap of one may be next to nothing.
_LEAST_SLEEP_MS = 2
_ROOM = 1 << 16
_MOST_MESSAGES = 100
# Each exec adds this to a process's id, since its addresses mean something else from then on.
_PID_STEP = 10_000_000
# A thread that starts within so many instructions of another's start is of the same team.
_TEAM_INSTRUCTIONS = 100_000


@lru_cache(maxsize=1024)
def _module(path: str, bias: int, mtime_ns: int) -> Module:
    return module_at(path, bias=bias)


class Recording:
    """What all the processes share. `open_output` is given the name of a thread's file."""

    def __init__(
        self, command: list[str], extent: Extent, open_output: Callable[[str], Output]
    ) -> None:
        self.command, self.extent, self._open_output = command, extent, open_output
        self.records = self.skipped = self.instructions = self.threads = 0
        self.is_full = False
        self.messages: list[str] = []
        # Those that have a record, in the order of their first.
        self.processes: dict[int, Process] = {}
        self.buffer = ctypes.create_string_buffer(_ROOM * RECORD.size)
        self.origin_us = time.time_ns() // 1000 + _US_FROM_1601_TO_1970
        self._programs_run: Counter[int] = Counter()
        self._tids: set[int] = set()

    @property
    def now_us(self) -> int:
        return self.origin_us + self.instructions // _INSTRUCTIONS_PER_US

    def new_pid(self, pid: int) -> int:
        self._programs_run[pid] += 1
        return pid + _PID_STEP * (self._programs_run[pid] - 1)

    def new_tid(self, least: int) -> int:
        while least in self._tids:
            least += 1
        self._tids.add(least)
        return least

    def new_writer(self, process: Process, app: str, tid: int, started_us: int) -> ThreadWriter:
        if self.threads == MOST_THREADS:
            raise PerFlowError(
                f"the program has more than {MOST_THREADS:,} threads and processes. "
                "Trace a part of it, with --region or --max-records."
            )
        self.threads += 1
        self.processes[process.pid] = process
        app = re.sub(r"[^\w+-]", "_", os.path.basename(app), flags=re.ASCII)[:100]
        output = self._open_output(f"drmemtrace.{app}.{tid}.trace.gz")
        return ThreadWriter(output, process.pid, tid, started_us)


@dataclass
class _Thread:
    tid: int
    started_us: int
    parsed: native.Parsed = field(default_factory=native.Parsed)
    writer: ThreadWriter | None = None
    instructions: int = 0


class _Teams:
    """Gives the threads that one loop starts the same start.

    Valgrind may run one to its end before it starts the next, where a CPU would run them together.
    """

    def __init__(self) -> None:
        self.started_us = 0
        self._creator: _Thread | None = None
        self._instructions = 0
        self._stacks: set[bytes] = set()

    def note(self, caller: _Thread, call: lackey.Call, now_us: int) -> None:
        if stack := call.new_stack:
            is_soon = caller.instructions - self._instructions < _TEAM_INSTRUCTIONS
            # A stack is used again only after its thread has been joined.
            if caller is not self._creator or not is_soon or stack in self._stacks:
                self.started_us, self._stacks = now_us, set()
            self._creator, self._instructions = caller, caller.instructions
            self._stacks.add(stack)
        elif caller is self._creator and call.may_block:
            self._creator = None


class Program:
    """A process, through all its execs. `on_fork` is given each child's pid and its Program."""

    def __init__(
        self, recording: Recording, pid: int, on_fork: Callable[[int, "Program"], None]
    ) -> None:
        self._recording, self._pid, self._on_fork = recording, pid, on_fork
        self._process = Process(recording.new_pid(pid), recording.command, [])
        self._app, self._is_exiting = recording.command[0], False
        self._executable = os.path.abspath(shutil.which(self._app) or self._app)
        self._threads: dict[int, _Thread] = {}
        self._slot, self._next_tid, self._teams = 1, self._process.pid, _Teams()
        self._region_depth = self._window = 0
        self._released_ms = self._released_instructions = 0
        self._loading, self._rest = "", b""

    def _thread(self) -> _Thread:
        if self._slot not in self._threads:
            self._next_tid = self._recording.new_tid(self._next_tid)
            started_us = self._teams.started_us or self._recording.now_us
            self._threads[self._slot] = _Thread(self._next_tid, started_us)
        return self._threads[self._slot]

    @property
    def has_ended(self) -> bool:
        """A process that is killed may never say so."""
        return self._is_exiting and not self._threads

    @property
    def _is_in_region(self) -> bool:
        return self._recording.extent.region is None or self._region_depth > 0

    def _accesses(self, text: bytes, at: int) -> int:
        """Returns how many bytes they took."""
        if not text.startswith((b"I ", b" L", b" S", b" M"), at):
            return 0
        recording, thread, extent = self._recording, self._thread(), self._recording.extent
        to_skip = extent.skipped_records - recording.skipped if self._is_in_region else _ROOM
        # One line can be a load and a store.
        room = max(2, to_skip) if to_skip > 0 else extent.most_records - recording.records
        parse, parsed = native.library().perflow_trace_lackey, thread.parsed
        parse(text, at, len(text), recording.buffer, min(room, _ROOM), parsed)
        if to_skip > 0:
            recording.skipped += parsed.records if self._is_in_region else 0
        elif parsed.records:
            if not thread.writer:
                thread.writer = recording.new_writer(
                    self._process, self._app, thread.tid, thread.started_us
                )
            accesses = ctypes.string_at(recording.buffer, parsed.records * RECORD.size)
            thread.writer.write(accesses, recording.now_us, self._window)
            recording.records += parsed.records
        recording.instructions += parsed.instructions
        thread.instructions += parsed.instructions
        return int(parsed.bytes)

    def _end_thread(self, slot: int) -> None:
        if (thread := self._threads.pop(slot, None)) and thread.writer:
            thread.writer.finish()

    def _turn(self, turn: lackey.Turn) -> None:
        recording = self._recording
        if not turn.begins:
            self._released_ms, self._released_instructions = turn.time_ms, recording.instructions
            if turn.is_last:
                self._end_thread(turn.slot)
            return
        is_switch, self._slot = turn.slot != self._slot, turn.slot
        if turn.is_first:
            self._end_thread(turn.slot)
        if writer := self._thread().writer:
            writer.has_paused |= is_switch
            gap_ms = turn.time_ms - self._released_ms
            all_slept = recording.instructions == self._released_instructions
            if writer.may_be_blocked and all_slept and gap_ms >= _LEAST_SLEEP_MS:
                recording.origin_us += 1000 * gap_ms

    def _call(self, call: lackey.Call) -> None:
        thread, now_us = self._thread(), self._recording.now_us
        if change := call.region_change:
            self._window += change > 0 and not self._region_depth
            self._region_depth = max(0, self._region_depth + change)
            return
        if path := call.executed_path:
            folder = f"/proc/{self._pid}/cwd" if os.path.exists(f"/proc/{self._pid}/cwd") else ""
            self._executable = os.path.realpath(os.path.join(folder, path))
        self._is_exiting |= call.name == b"exit_group"
        self._teams.note(thread, call, now_us)
        if thread.writer and self._is_in_region:
            thread.writer.enter_call(call.number, call.may_block, now_us)

    def _exec(self) -> None:
        self.finish()
        self._process = Process(self._recording.new_pid(self._pid), self._recording.command, [])
        self._app = ""
        self._slot, self._next_tid, self._teams = 1, self._process.pid, _Teams()

    def _fork(self, pid: int) -> None:
        child = Program(self._recording, pid, self._on_fork)
        child._process.modules.extend(self._process.modules)
        child._app, child._slot, child._region_depth = self._app, self._slot, self._region_depth
        self._on_fork(pid, child)

    def _add_module(self, path: str, bias: int) -> None:
        self._app = self._app or path
        with suppress(OSError, DamagedFileError):
            self._process.modules.append(_module(path, bias, os.stat(path).st_mtime_ns))

    def _load(self, bias: int) -> None:
        # The program comes before Lackey, unless it has no data, as one in assembly may not.
        # It is then static, and is where its file says.
        if not self._process.modules and os.path.basename(self._loading).startswith("lackey-"):
            self._add_module(self._executable, 0)
        self._add_module(self._loading, bias)

    def _line(self, line: bytes) -> None:
        recording = self._recording
        if lackey.ACCESS.fullmatch(line):
            recording.is_full = recording.extent.most_records - recording.records < 2
            return
        for event in lackey.events_of(line):
            match event:
                case lackey.Call():
                    self._call(event)
                case lackey.Turn():
                    self._turn(event)
                case lackey.Started() if self._threads:
                    self._exec()
                case lackey.Forked(child) if recording.extent.has_children:
                    self._fork(child)
                case lackey.Loading(path):
                    self._loading = path
                case lackey.Loaded(bias):
                    self._load(bias)
                case lackey.Message(text):
                    recording.messages = [*recording.messages[1 - _MOST_MESSAGES :], text]

    def feed(self, text: bytes) -> None:
        text, at = self._rest + text, 0
        while not self._recording.is_full:
            if taken := self._accesses(text, at):
                at += taken
            elif (end := text.find(b"\n", at)) >= 0:
                self._line(text[at:end])
                at = end + 1
            else:
                break
        self._rest = b"" if self._recording.is_full else text[at:]

    def finish(self) -> None:
        for slot in list(self._threads):
            self._end_thread(slot)
