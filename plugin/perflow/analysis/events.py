"""Finds the events that work on this machine, by opening each."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perflow.grammar import known_events, parse_spec, probe_event


@dataclass(frozen=True)
class Event:
    event: str
    available: bool
    aliases: tuple[str, ...]
    meaning: str | None
    reason: str | None
    encoding: str | None


def _reason(code: int) -> str | None:
    if code in (errno.EACCES, errno.EPERM):
        with suppress(OSError):
            level = Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
            return (
                f"not permitted (kernel.perf_event_paranoid is {level}; most events need 2 or less)"
            )
    if code in (errno.ENOENT, errno.EOPNOTSUPP, errno.EINVAL, errno.ENODEV):
        return "this CPU or virtual machine has no such counter"
    return os.strerror(code) if code else None


def machine_events(spec: str | None = None) -> list[Event]:
    """All that have a name of their own, or those of `spec`."""
    known = {event.name: event for event in known_events()}
    events = []
    for name in parse_spec(spec).events if spec else known:
        is_native = name != name.lower()
        probe = probe_event(f"native={name}" if is_native else name)
        reason = _reason(probe.errno)
        if is_native and not probe.encoding:
            reason = "libpfm4 is not installed, or does not know it for this CPU"
        elif not probe.encoding:
            reason = "PerFlow knows no counters of this CPU's that mean it"
        aliases, meaning = (
            (known[name].aliases, known[name].meaning) if name in known else ((), None)
        )
        events.append(Event(name, not probe.errno, aliases, meaning, reason, probe.encoding))
    return events
