"""Reads the log of Valgrind's Lackey: what each kind of line says."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

OPTIONS = (
    "--tool=lackey", "--basic-counts=no", "--trace-mem=yes", "--trace-sched=yes",
    "--trace-syscalls=yes",
    "--trace-redir=yes",  # it says where each binary is loaded
    "--time-stamp=yes",
    "--vex-guest-chase=no",  # or it lists instructions beyond a branch that never ran
)  # fmt: skip

ACCESS = re.compile(rb"(I | [LSM]) [0-9a-f]+,\d+")
# It may follow the start of a system call's line.
_NOTE = re.compile(rb"(--|==)(\d+):(\d\d):(\d\d):(\d\d)\.(\d{3}) \d+\1 ?(.*)", re.DOTALL)
_TURN = re.compile(rb" *SCHED\[(\d+)\]: +(acquired|releasing|release|exiting) (.*)")
_LOADED = re.compile(rb" *svma 0x([0-9a-f]+), avma 0x([0-9a-f]+)")
_CALL = re.compile(rb"SYSCALL\[\d+,\d+\]\( *(\d{1,9})\) (?:sys_)?(\w+) ?\(? ?(.*)")
_FORKED = re.compile(rb"fork\)?: process \d+ created child (\d+)")
_WAITS = re.compile(
    rb"(clock_)?nanosleep|p?poll|p?select6?|epoll_p?wait2?|readv?|writev?|recv\w*|send(to|m?msg)"
    rb"|accept4?|connect|wait4|waitid|pause|rt_sig(suspend|timedwait)|msgrcv|sem(timed)?op|flock"
    rb"|f(data)?sync|p(read|write)(64|v2?)|io_p?getevents|mq_timed\w+"
)
_FUTEX_WAITS = (0, 6, 9, 11, 13)
_CLONE_THREAD = 0x10000
# What tools/trace/region.c passes to getpgid, and what each adds to the region's depth.
_REGION_MARKS = {b"%d" % 0x50464C02: 1, b"%d" % 0x50464C03: -1}


@dataclass(frozen=True)
class Call:
    number: int
    name: bytes
    arguments: bytes

    @property
    def may_block(self) -> bool:
        if self.name == b"futex" and (operation := re.match(rb"\w+, (\d+)", self.arguments)):
            return int(operation[1]) & 0x7F in _FUTEX_WAITS
        return bool(_WAITS.fullmatch(self.name))

    @property
    def region_change(self) -> int:
        is_mark = self.name == b"getpgid"
        return _REGION_MARKS.get(self.arguments.partition(b" ")[0], 0) if is_mark else 0

    @property
    def executed_path(self) -> str | None:
        path = self.name == b"execve" and re.match(rb"\w+\((.*?)\), 0x", self.arguments)
        return os.fsdecode(path[1]) if path else None

    @property
    def new_stack(self) -> bytes | None:
        """Of the thread that it starts."""
        clone = self.name == b"clone" and re.match(rb"([0-9a-f]+), (\w+)", self.arguments)
        return clone[2] if clone and int(clone[1], 16) & _CLONE_THREAD else None


@dataclass(frozen=True)
class Turn:
    """A thread gets or gives up the CPU. Valgrind reuses the slot of one that has ended."""

    slot: int
    time_ms: int
    begins: bool
    is_first: bool
    is_last: bool


@dataclass(frozen=True)
class Started:
    """Valgrind starts a program: the first, or one that `exec` puts in its place."""


@dataclass(frozen=True)
class Forked:
    child: int


@dataclass(frozen=True)
class Loading:
    path: str


@dataclass(frozen=True)
class Loaded:
    """The binary of the latest `Loading`."""

    bias: int


@dataclass(frozen=True)
class Message:
    text: str


Event = Call | Turn | Started | Forked | Loading | Loaded | Message


def _noted(note: re.Match[bytes]) -> Iterator[Event]:
    text = note[7]
    if turn := _TURN.match(text):
        days, hours, minutes, seconds, ms = map(int, note.groups()[1:6])
        time_ms = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000 + ms
        is_first, is_last = b"starting new thread" in turn[3], turn[2] == b"exiting"
        yield Turn(int(turn[1]), time_ms, turn[2] == b"acquired", is_first, is_last)
    elif b"after VG_(redir_initialise)" in text:
        yield Started()
    elif text.startswith(b"Reading syms from "):
        yield Loading(os.fsdecode(text.removeprefix(b"Reading syms from ")))
    elif loaded := _LOADED.match(text):
        yield Loaded(int(loaded[2], 16) - int(loaded[1], 16))
    elif note[1] == b"==" and text.strip():
        yield Message(text.decode(errors="replace"))


def events_of(line: bytes) -> Iterator[Event]:
    """Of a line that is no instruction or access. Those are parsed in C."""
    if call := _CALL.match(line):
        yield Call(int(call[1]), call[2], call[3])
    elif line.startswith((b"vex ", b"valgrind: ")):
        yield Message(line.decode(errors="replace"))
    if forked := _FORKED.search(line):
        yield Forked(int(forked[1]))
    if note := _NOTE.search(line):
        yield from _noted(note)
