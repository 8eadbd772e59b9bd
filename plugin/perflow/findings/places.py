"""Call paths with their seconds, and the words that say where those were spent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from perflow.model.attribution import Frames, own_frames_outside_waits, responsible_function
from perflow.symbols.names import is_system_module, short_name

# What a thread is said to wait for, by its `wait`.
WAITS = {
    "lock": "a lock",
    "file": "a file",
    "pipe": "a pipe or terminal",
    "socket": "the network",
    "child": "a child process",
    "timer": "a timer",
    "poll": "an event",
    "signal": "a signal",
    "paging": "pages from a disk",
}


@dataclass(frozen=True)
class TimedPath:
    frames: list[str]
    modules: list[str | None]
    seconds: float

    @cached_property
    def own(self) -> Frames:
        return own_frames_outside_waits(self.frames, self.modules)

    @property
    def innermost_library(self) -> str | None:
        """Or program. It is never the C library."""
        return next((each for each in self.modules[::-1] if not is_system_module(each)), None)

    def first_frame(self, is_wanted: Callable[[str], object]) -> str | None:
        return next(filter(is_wanted, self.frames), None)


def total_s(paths: Iterable[TimedPath]) -> float:
    return sum(path.seconds for path in paths)


def blamed_among(seconds: Mapping[Frames, float]) -> str | None:
    """None if the time is spread over many functions."""
    blamed = responsible_function(seconds)
    return blamed[0] if blamed and blamed[1] >= sum(seconds.values()) / 2 else None


def blamed_function(paths: Iterable[TimedPath]) -> str | None:
    sums: dict[Frames, float] = defaultdict(float)
    for path in paths:
        sums[path.own] += path.seconds
    return blamed_among(sums)


def main_call(paths: Iterable[TimedPath], is_wanted: Callable[[str], object]) -> str:
    """Of the calls that `is_wanted` accepts, the one with the most time, as a user writes it."""
    sums: dict[str, float] = defaultdict(float)
    for path in paths:
        sums[path.first_frame(is_wanted) or ""] += path.seconds
    name = max(sums, key=lambda name: sums[name])
    return name.lstrip("_").removeprefix("libc_").removesuffix("64")


def in_function(function: str | None) -> str:
    return f" in {short_name(function)}" if function else ""
