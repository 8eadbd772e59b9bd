"""The results of the cache tool: misses by cache, and by instruction."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from perflow.trace.native import MISSES
from perflow.trace.results import pick, summed
from perflow.trace.settings import Geometry
from perflow.trace.source_locations import Namer, Place
from perflow.trace.tallies import Rows, Tallies

# Lists are in the order of a rough cost, in which a miss of the last level is ten of the first's.
_LL_COST = 10


@dataclass(frozen=True)
class Misses:
    l1i_misses: int
    l1d_load_misses: int
    l1d_store_misses: int
    ll_instruction_misses: int
    ll_load_misses: int
    ll_store_misses: int

    @property
    def l1d_misses(self) -> int:
        return self.l1d_load_misses + self.l1d_store_misses

    @property
    def ll_misses(self) -> int:
        return self.ll_instruction_misses + self.ll_load_misses + self.ll_store_misses


@dataclass(frozen=True)
class _Instruction:
    pid: int
    address: int


@dataclass(frozen=True)
class _Function:
    function: str | None
    module: str | None


@dataclass(frozen=True)
class _Thread:
    pid: int
    tid: int


@dataclass(frozen=True)
class _Core:
    core: int


# A dataclass has the fields of its last base first.
@dataclass(frozen=True)
class InstructionMisses(Misses, Place, _Instruction):
    pass


@dataclass(frozen=True)
class LineMisses(Misses, Place):
    pass


@dataclass(frozen=True)
class FunctionMisses(Misses, _Function):
    pass


@dataclass(frozen=True)
class ThreadMisses(Misses, _Thread):
    pass


@dataclass(frozen=True)
class CoreMisses(Misses, _Core):
    pass


@dataclass(frozen=True)
class Level:
    size_bytes: int
    ways: int
    accesses: int
    misses: int
    miss_rate: float | None


@dataclass(frozen=True)
class Cache:
    line_bytes: int
    l1i: Level
    l1d: Level
    ll: Level
    total: Misses
    by_function: list[FunctionMisses]
    by_line: list[LineMisses]
    by_instruction: list[InstructionMisses]
    per_thread: list[ThreadMisses]
    per_core: list[CoreMisses]


Ranked = TypeVar("Ranked", bound=Misses)
Key = TypeVar("Key", bound=Hashable)


def _ranked(rows: Iterable[Ranked]) -> list[Ranked]:
    return sorted(rows, key=lambda m: -(m.l1i_misses + m.l1d_misses + _LL_COST * m.ll_misses))


def named_misses(sites: Rows, namer: Namer) -> list[InstructionMisses]:
    """In the order of their processes and addresses."""
    keys, positions = np.unique(sites[:, :2], axis=0, return_inverse=True)
    sums = np.zeros((len(keys), len(MISSES)), np.uint64)
    np.add.at(sums, positions.reshape(-1), sites[:, 2:])
    places = namer.places(keys)
    return [
        InstructionMisses(pid, address, at.function, at.module, at.file, at.line, *misses)
        for (pid, address), at, misses in zip(keys.tolist(), places, sums.tolist(), strict=True)
    ]


def _grouped(
    instructions: Iterable[InstructionMisses], key: Callable[[InstructionMisses], Key]
) -> Iterable[tuple[Key, list[int]]]:
    groups: dict[Key, list[int]] = {}
    for each in instructions:
        sums = groups.setdefault(key(each), [0] * len(MISSES))
        for i, name in enumerate(MISSES):
            sums[i] += getattr(each, name)
    return groups.items()


def _level(geometry: Geometry, accesses: int, misses: int) -> Level:
    rate = misses / accesses if accesses else None
    return Level(geometry.size_bytes, geometry.ways, accesses, misses, rate)


def cache_of(tallies: Tallies, misses: list[InstructionMisses]) -> Cache:
    settings, counts = tallies.settings, summed(tallies.threads)
    total, instructions = pick(Misses, counts), _ranked(misses)
    is_named = any(each.module for each in instructions)
    functions = _grouped(instructions if is_named else [], lambda i: (i.function, i.module))
    lines = _grouped(
        (each for each in instructions if each.line),
        lambda i: (i.function, i.module, i.file, i.line),
    )
    cores = tallies.cores if settings.on_cores else []
    return Cache(
        settings.line_bytes,
        _level(settings.l1i, counts["instructions"], total.l1i_misses),
        _level(settings.l1d, counts["loads"] + counts["stores"], total.l1d_misses),
        _level(settings.ll, total.l1i_misses + total.l1d_misses, total.ll_misses),
        total,
        _ranked(FunctionMisses(*key, *sums) for key, sums in functions),
        _ranked(LineMisses(*key, *sums) for key, sums in lines),
        instructions,
        [pick(ThreadMisses, row) for row in tallies.threads],
        [pick(CoreMisses, row, core=number) for number, row in enumerate(cores)],
    )
