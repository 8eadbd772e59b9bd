"""Turns the log of Valgrind's Lackey into threads' files, as it is written.

Valgrind runs one thread at a time, and logs whose turn it is. It makes a program about a thousand
times slower, so the timestamps count instructions instead, plus the time when all threads slept.
"""

import ctypes
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from perflow.errors import DamagedFileError
from perflow.trace import native
from perflow.trace.modules import Module, module_at
from perflow.trace.records import RECORD
from perflow.trace.writer import ThreadWriter

OPTIONS = (
    "--tool=lackey", "--basic-counts=no", "--trace-mem=yes", "--trace-sched=yes",
    "--trace-syscalls=yes", "--time-stamp=yes",
    "--trace-redir=yes",  # it says where each binary is loaded
)  # fmt: skip
_INSTRUCTIONS_PER_US = 1000
_US_FROM_1601_TO_1970 = 11_644_473_600 * 10**6
# The log has milliseconds, so a gap of one may be next to nothing.
_LEAST_SLEEP_MS = 2
_ROOM = 1 << 16
_MOST_MESSAGES = 100

_ACCESS = re.compile(rb"(I | [LSM]) [0-9a-f]+,\d+")
# It may follow the start of a system call's line.
_NOTE = re.compile(rb"(--|==)(\d+):(\d\d):(\d\d):(\d\d)\.(\d{3}) (\d+)\1 ?(.*)", re.DOTALL)
_TURN = re.compile(rb" *SCHED\[(\d+)\]: +(acquired|releasing|release) lock(.*)")
_LOADED = re.compile(rb" *svma 0x([0-9a-f]+), avma 0x([0-9a-f]+)")
_CALL = re.compile(rb"SYSCALL\[\d+,\d+\]\( *(\d{1,9})\) (?:sys_)?(\w+) ?\(? ?(.*)")
_WAITS = re.compile(
    rb"(clock_)?nanosleep|p?poll|p?select6?|epoll_p?wait2?|readv?|writev?|recv\w*|send(to|m?msg)"
    rb"|accept4?|connect|wait4|waitid|pause|rt_sig(suspend|timedwait)|msgrcv|sem(timed)?op|flock"
    rb"|f(data)?sync|p(read|write)(64|v2?)|io_p?getevents|mq_timed\w+"
)
_FUTEX_WAITS = (0, 6, 9, 11, 13)


def _may_block(name: bytes, arguments: bytes) -> bool:
    if name == b"futex" and (operation := re.match(rb"\w+, (\d+)", arguments)):
        return int(operation[1]) & 0x7F in _FUTEX_WAITS
    return bool(_WAITS.fullmatch(name))


class Converter:
    """Keeps `most` instructions and accesses, after the first `skip`."""

    def __init__(self, folder: Path, app: str, skip: int, most: int) -> None:
        self.pid = self.records = self.skipped = self.forks = 0
        self.is_full = self.ends_in_exec = False
        self.modules: list[Module] = []
        self.messages: list[str] = []
        self.writers: list[ThreadWriter] = []
        self._folder, self._app, self._skip, self._most = folder, app, skip, most
        # By Valgrind's number for a thread, which it gives to another once that one has ended.
        self._open: dict[int, ThreadWriter] = {}
        self._tids: dict[int, int] = {}
        self._slot = self._started = self._instructions = self._released_ms = 0
        self._origin_us = time.time_ns() // 1000 + _US_FROM_1601_TO_1970
        self._loading = ""
        self._rest = b""
        self._buffer = ctypes.create_string_buffer(_ROOM * RECORD.size)

    @property
    def _now_us(self) -> int:
        return self._origin_us + self._instructions // _INSTRUCTIONS_PER_US

    def _writer(self) -> ThreadWriter:
        if self._slot not in self._open:
            tid = self._tids.get(self._slot, self.pid)
            self.writers.append(ThreadWriter(self._folder, self._app, self.pid, tid, self._now_us))
            self._open[self._slot] = self.writers[-1]
        return self._open[self._slot]

    def _accesses(self, text: bytes, at: int) -> int:
        """Returns how many bytes they took."""
        parsed, is_skipping = native.Parsed(), self.skipped < self._skip
        # One line can be a load and a store.
        room = max(2, self._skip - self.skipped) if is_skipping else self._most - self.records
        parse = native.library().perflow_trace_lackey
        parse(text, at, len(text), self._buffer, min(room, _ROOM), parsed)
        if is_skipping:
            self.skipped += parsed.records
        elif parsed.records:
            accesses = memoryview(self._buffer)[: parsed.records * RECORD.size]
            self._writer().write(accesses, self._now_us)
            self.records += parsed.records
        self._instructions += parsed.instructions
        return int(parsed.bytes)

    def _turn(self, slot: int, what: bytes, why: bytes, time_ms: int) -> None:
        if what == b"acquired":
            self._slot, gap_ms = slot, time_ms - self._released_ms
            if b"starting new thread" in why:
                self._end_thread(slot)
                self._tids[slot] = self.pid + self._started
                self._started += 1
            elif slot in self._open and self._open[slot].may_be_blocked:
                self._origin_us += 1000 * gap_ms * (gap_ms >= _LEAST_SLEEP_MS)
        else:
            self._released_ms = time_ms
            if b"exit_thread" in why:
                self._end_thread(slot)

    def _end_thread(self, slot: int) -> None:
        if slot in self._open:
            self._open.pop(slot).finish()

    def _note(self, note: re.Match[bytes]) -> None:
        days, hours, minutes, seconds, ms, pid = map(int, note.groups()[1:7])
        self.pid, text = self.pid or pid, note[8]
        if turn := _TURN.match(text):
            time_ms = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000 + ms
            self._turn(int(turn[1]), turn[2], turn[3], time_ms)
        elif text.startswith(b"Reading syms from "):
            self._loading = os.fsdecode(text.removeprefix(b"Reading syms from "))
        elif loaded := _LOADED.match(text):
            if not os.path.basename(self._loading).startswith("lackey-"):
                with suppress(OSError, DamagedFileError):
                    bias = int(loaded[2], 16) - int(loaded[1], 16)
                    self.modules.append(module_at(self._loading, bias=bias))
        elif note[1] == b"==" and text.strip():
            self._message(text)

    def _message(self, text: bytes) -> None:
        self.messages = [*self.messages[1 - _MOST_MESSAGES :], text.decode(errors="replace")]

    def _line(self, line: bytes) -> None:
        if _ACCESS.fullmatch(line):
            self.is_full = self._most - self.records < 2
            return
        if call := _CALL.match(line):
            self.ends_in_exec = call[2].startswith(b"execve")
            self.forks += b"created child" in line
            if self._slot in self._open:
                may_block = _may_block(call[2], call[3])
                self._open[self._slot].enter_call(int(call[1]), may_block, self._now_us)
        elif line.startswith((b"vex ", b"valgrind: ")):
            self._message(line)
        if note := _NOTE.search(line):
            self._note(note)

    def feed(self, text: bytes) -> None:
        text, at = self._rest + text, 0
        while not self.is_full:
            if taken := self._accesses(text, at):
                at += taken
                self.ends_in_exec = False
            elif (end := text.find(b"\n", at)) >= 0:
                self._line(text[at:end])
                at = end + 1
            else:
                break
        self._rest = b"" if self.is_full else text[at:]

    def finish(self) -> None:
        self.feed(b"\n")
        for slot in list(self._open):
            self._end_thread(slot)

    def discard(self) -> None:
        for writer in self.writers:
            writer.discard()
