"""Chooses the units of `perflow mpi`: by its flags, the caller's variables, or the job's."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from perflow.analysis.runs import Run
from perflow.errors import UsageError

logger = logging.getLogger(__name__)

T = TypeVar("T")

MOST_DIGITS = 12


@dataclass(frozen=True)
class Unit:
    name: str
    size: float  # in bytes or seconds
    aliases: tuple[str, ...] = ()


_BINARY = (
    Unit("B", 1, ("byte",)),
    Unit("KiB", 2**10, ("kibibyte",)),
    Unit("MiB", 2**20, ("mebibyte",)),
    Unit("GiB", 2**30, ("gibibyte",)),
    Unit("TiB", 2**40, ("tebibyte",)),
)
_MEMORY = (
    *_BINARY,
    Unit("KB", 1e3, ("kilobyte",)),
    Unit("MB", 1e6, ("megabyte",)),
    Unit("GB", 1e9, ("gigabyte",)),
    Unit("TB", 1e12, ("terabyte",)),
)
_SECONDS = (
    Unit("ns", 1e-9, ("nsec", "nanosecond")),
    Unit("us", 1e-6, ("usec", "µs", "μs", "microsecond")),
    Unit("ms", 1e-3, ("msec", "millisecond")),
    Unit("s", 1, ("sec", "second")),
)
_TIMING = (*_SECONDS, Unit("min", 60, ("minute",)), Unit("h", 3600, ("hr", "hour")))


@dataclass(frozen=True)
class Display:
    """A unit that is None is chosen to fit the numbers."""

    memory: Unit | None
    timing: Unit | None
    precision: int

    def memory_for(self, typical: float) -> Unit:
        return self.memory or _fitting(_BINARY, typical)

    def timing_for(self, typical: float) -> Unit:
        return self.timing or _fitting(_SECONDS, typical)


def _fitting(units: Sequence[Unit], typical: float) -> Unit:
    return next((unit for unit in reversed(units) if typical >= unit.size), units[0])


def _find(text: str, units: Sequence[Unit]) -> Unit:
    wanted = text.strip().lower()
    for unit in units:
        if wanted in (unit.name.lower(), *unit.aliases, *(f"{name}s" for name in unit.aliases)):
            return unit
    raise ValueError(f"Use one of {', '.join(unit.name for unit in units)}.")


def _digits(text: str) -> int:
    text = text.strip()
    if not (text.isascii() and text.isdecimal() and len(text) < 3 and int(text) <= MOST_DIGITS):
        raise ValueError(f"Use a number of digits from 0 to {MOST_DIGITS}.")
    return int(text)


def _setting(
    name: str, parse: Callable[[str], T], environment: Mapping[str, str], stored: str | None
) -> T | None:
    try:
        if text := environment.get(name, "").strip():
            return parse(text)
    except ValueError as error:
        raise UsageError(f'{name} cannot be "{text}". {error}') from None
    try:
        return parse(stored) if stored else None
    except ValueError as error:
        logger.warning('the job ran with %s="%s", which is ignored. %s', name, stored, error)
        return None


def choose_display(
    run: Run, units: Sequence[str], precision: int | None, environment: Mapping[str, str]
) -> Display:
    memory = timing = None
    for text in (text for option in units for text in option.split(",")):
        try:
            unit = _find(text, (*_MEMORY, *_TIMING))
        except ValueError as error:
            raise UsageError(f'--units cannot be "{text}". {error}') from None
        memory, timing = (unit, timing) if unit in _MEMORY else (memory, unit)
    memory = memory or _setting(
        "PERFLOW_MEMORY_UNITS", lambda text: _find(text, _MEMORY), environment, run.memory_units
    )
    timing = timing or _setting(
        "PERFLOW_TIMING_UNITS", lambda text: _find(text, _TIMING), environment, run.timing_units
    )
    if precision is None:
        precision = _setting("PERFLOW_PRECISION", _digits, environment, run.display_precision)
    return Display(memory, timing, 3 if precision is None else precision)
