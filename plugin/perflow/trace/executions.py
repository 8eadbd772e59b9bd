"""The results of the tools opcodes and branches, which both count each instruction's runs."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from perflow.trace.instruction_classes import Decoded, decode
from perflow.trace.records import CONDITIONAL_BRANCHES
from perflow.trace.source_locations import Namer, Place
from perflow.trace.tallies import Rows


@dataclass(frozen=True)
class Executed:
    pid: int
    address: int
    place: Place
    decoded: Decoded
    is_conditional: bool
    executions: int
    taken: int
    not_taken: int


def executed_instructions(rows: Rows, architecture: str | None, namer: Namer) -> list[Executed]:
    """`rows` are of INSTRUCTION_ROW. A trace's own encoding comes before the binary's."""
    listed = rows.tolist()
    own = [struct.pack("<QQ", low, high)[:size] for *_, size, low, high in listed]
    # A thread that moves to another core does not repeat its encodings there.
    elsewhere = {(row[0], row[1]): code for row, code in zip(listed, own, strict=True) if code}
    own = [code or elsewhere.get((r[0], r[1]), b"") for r, code in zip(listed, own, strict=True)]
    lacking = np.flatnonzero([not code for code in own])
    for position, code in zip(lacking.tolist(), namer.encodings(rows[lacking]), strict=True):
        own[position] = code
    found = []
    for row, code, place in zip(listed, own, namer.places(rows), strict=True):
        pid, address, _, kind, *counts = row[:7]
        decoded = decode(code, architecture)
        is_conditional = decoded.is_conditional or kind in CONDITIONAL_BRANCHES
        found.append(Executed(pid, address, place, decoded, is_conditional, *counts))
    return found


@dataclass(frozen=True)
class FunctionOpcode:
    function: str | None
    module: str | None
    mnemonic: str
    instruction_class: str
    count: int


@dataclass(frozen=True)
class Mnemonic:
    mnemonic: str
    count: int


@dataclass(frozen=True)
class InstructionClass:
    instruction_class: str
    count: int


@dataclass(frozen=True)
class FunctionMix:
    function: str | None
    module: str | None
    instructions: int
    classes: dict[str, int]
    mnemonics: dict[str, int]


@dataclass(frozen=True)
class Opcodes:
    instructions: int
    mnemonics: list[Mnemonic]
    classes: list[InstructionClass]
    by_function: list[FunctionMix]


def function_opcodes(executed: Iterable[Executed]) -> list[FunctionOpcode]:
    counts: Counter[tuple[Place, Decoded]] = Counter()
    for each in executed:
        counts[Place(each.place.function, each.place.module, None, None), each.decoded] += (
            each.executions
        )
    return [
        FunctionOpcode(at.function, at.module, decoded.mnemonic, decoded.instruction_class, count)
        for (at, decoded), count in (+counts).items()
    ]


def _sums(rows: list[FunctionOpcode], field: str) -> dict[str, int]:
    """The largest first."""
    counts: Counter[str] = Counter()
    for row in rows:
        counts[getattr(row, field)] += row.count
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def opcodes_of(rows: list[FunctionOpcode]) -> Opcodes:
    functions = defaultdict(list)
    for row in rows:
        functions[row.function, row.module].append(row)
    mixes = [
        FunctionMix(
            *name,
            sum(row.count for row in own),
            _sums(own, "instruction_class"),
            _sums(own, "mnemonic"),
        )
        for name, own in functions.items()
    ]
    return Opcodes(
        sum(row.count for row in rows),
        [Mnemonic(*pair) for pair in _sums(rows, "mnemonic").items()],
        [InstructionClass(*pair) for pair in _sums(rows, "instruction_class").items()],
        sorted(mixes, key=lambda mix: (-mix.instructions, mix.module or "", mix.function or "")),
    )


@dataclass(frozen=True)
class Branch:
    pid: int
    address: int
    mnemonic: str
    function: str | None
    module: str | None
    file: str | None
    line: int | None
    taken: int
    not_taken: int


@dataclass(frozen=True)
class Branches:
    taken: int
    not_taken: int
    branches: list[Branch]


def conditional_branches(executed: Iterable[Executed]) -> list[Branch]:
    rows: dict[tuple[int, int], list[Executed]] = defaultdict(list)
    for each in executed:
        if each.is_conditional:
            rows[each.pid, each.address].append(each)
    return [
        Branch(
            *site,
            own[0].decoded.mnemonic,
            **vars(own[0].place),
            taken=sum(each.taken for each in own),
            not_taken=sum(each.not_taken for each in own),
        )
        for site, own in rows.items()
    ]


def branches_of(rows: list[Branch]) -> Branches:
    return Branches(
        sum(row.taken for row in rows),
        sum(row.not_taken for row in rows),
        sorted(rows, key=lambda row: (-row.taken - row.not_taken, row.pid, row.address)),
    )
