"""SPEC, perflow.conf and event names, through the C parsers that the plugin and runtime use."""

import ctypes
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from perflow.errors import PerFlowError, UsageError
from perflow.resources import RUNTIME_NAME, packaged

MAX_TAG_BYTES = 256
_ANSWER_BYTES = 128 * 1024


@dataclass(frozen=True)
class Spec:
    events: tuple[str, ...]
    switches: tuple[str, ...]
    hz: int
    unwind: str
    tag: str | None
    # The file names of the libraries to preload before the user's own preloads, and after them.
    first_libraries: tuple[str, ...]
    last_libraries: tuple[str, ...]

    @property
    def preloads(self) -> bool:
        return "nopreload" not in self.switches


@dataclass(frozen=True)
class KnownEvent:
    name: str
    aliases: tuple[str, ...]
    meaning: str


@dataclass(frozen=True)
class EventProbe:
    """What opening an event gave. `encoding` is as in `counters`, where this CPU has one."""

    errno: int
    encoding: str | None


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(packaged("lib/libperflow_grammar.so")))


def _ask(function: str, refusal: type[PerFlowError], *arguments: str | None) -> list[str]:
    answer = ctypes.create_string_buffer(_ANSWER_BYTES)
    call = getattr(_library(), function)
    call.restype = ctypes.c_bool
    encoded = [None if argument is None else os.fsencode(argument) for argument in arguments]
    if not call(*encoded, answer, ctypes.c_size_t(len(answer))):
        raise refusal(answer.value.decode(errors="replace"))
    return os.fsdecode(answer.value).split("\n")[:-1]


def parse_spec(text: str, frequency: str | None = None, origin: str = "") -> Spec:
    """`frequency` is PERFLOW_SAMPLING_FREQ. An error quotes the SPEC after `origin`."""
    lines = _ask("perflow_explain_spec", UsageError, text, frequency, origin)
    pairs = [line.partition("\t")[::2] for line in lines]
    single = dict(pairs)
    return Spec(
        events=tuple(value for key, value in pairs if key == "event"),
        switches=tuple(value for key, value in pairs if key == "switch"),
        hz=int(single["hz"]),
        unwind=single["unwind"],
        tag=single["tag"] or None,
        first_libraries=tuple(value for key, value in pairs if key == "first"),
        last_libraries=(RUNTIME_NAME, *(value for key, value in pairs if key == "last")),
    )


def parse_config(path: Path | None) -> dict[str, str]:
    """Every key of perflow.conf with its value. Without a file, the defaults."""
    lines = _ask("perflow_explain_config", PerFlowError, None if path is None else str(path))
    return dict(line.partition("\t")[::2] for line in lines)


def known_events() -> list[KnownEvent]:
    events = []
    for line in _ask("perflow_list_events", PerFlowError):
        name, papi, aliases, meaning = line.split("\t")
        presets = [f"PAPI_{papi}"] if papi else []
        events.append(KnownEvent(name, (*presets, *aliases.split()), meaning))
    return events


def probe_event(item: str) -> EventProbe:
    """Try to open one SPEC item's event, as the runtime would."""
    errno, encoding = _ask("perflow_probe_event", UsageError, item)[0].split("\t")
    return EventProbe(int(errno), encoding or None)


def cpu_is_old() -> bool:
    """It is an x86-64 without AVX2 or BMI2."""
    function = _library().perflow_cpu_is_old
    function.restype = ctypes.c_bool
    return bool(function())
