"""Hands each piece of Lackey's log to the process that wrote it."""

from collections import defaultdict

from perflow.proc import stat_of
from perflow.trace.programs import Program, Recording

# A child's log waits for its parent's word of the fork. Past this much, that will never come.
_MOST_HELD_BYTES = 64 << 20


class ProcessTree:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._programs: dict[int, Program] = {}
        self._held: dict[int, bytearray] = defaultdict(bytearray)
        self._has_root = False
        # When each started, which tells it from a later process with its pid.
        self._started_ticks: dict[int, int | None] = {}

    def _adopt(self, pid: int, program: Program) -> None:
        if earlier := self._programs.get(pid):
            earlier.finish()
        self._programs[pid] = program
        self._note_start(pid)

    def _note_start(self, pid: int) -> None:
        if pid not in self._started_ticks:
            self._started_ticks[pid] = stat.started_ticks if (stat := stat_of(pid)) else None

    def _adopt_unannounced(self, pid: int) -> None:
        self._adopt(pid, Program(self._recording, pid, self._adopt))

    def _feed_known(self, pid: int, text: bytes) -> None:
        self._programs[pid].feed(text)
        if self._programs[pid].has_ended:  # its pid may be given to another
            del self._programs[pid], self._started_ticks[pid]

    def _release_held(self) -> None:
        while pid := next((pid for pid in self._held if pid in self._programs), None):
            self._feed_known(pid, bytes(self._held.pop(pid)))

    def feed(self, pid: int, text: bytes) -> None:
        self._note_start(pid)
        if self._recording.is_full:
            return
        if pid not in self._programs:
            self._held[pid] += text
            if self._has_root and len(self._held[pid]) < _MOST_HELD_BYTES:
                return
            self._has_root = True
            self._adopt_unannounced(pid)
        else:
            self._feed_known(pid, text)
        self._release_held()

    def running(self) -> list[int]:
        """The traced processes that are still there."""
        stats = ((pid, ticks, stat_of(pid)) for pid, ticks in list(self._started_ticks.items()))
        return [
            pid
            for pid, ticks, stat in stats
            if stat and stat.started_ticks == ticks and stat.state != "Z"
        ]

    def finish(self) -> None:
        while self._held:
            self._adopt_unannounced(next(iter(self._held)))
            self._release_held()
        for program in list(self._programs.values()):
            program.feed(b"\n")
            program.finish()
