"""Finds every edge by which control enters or leaves a function's code.

A way that is missed could lead into the middle of a patch, so all that may be an address of code is
taken for one. A function that has code to which no known way leads is left alone.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator

from perflow.instrument.binary import ElfImage
from perflow.instrument.code import Flow, Function, Piece, Transfer
from perflow.instrument.machines import MACHINES

_LONGEST_TABLE = 1 << 20
_LONGEST_PADDING = 256


def _is_indirect(transfer: Transfer) -> bool:
    return transfer.flow is Flow.SWITCH or (transfer.flow is Flow.JUMP and transfer.may_be_goto)


class Ways:
    def __init__(self, binary: ElfImage, pieces: list[Piece]) -> None:
        self._binary, self.pieces = binary, pieces
        self._is_padding = MACHINES[binary.machine].is_padding
        self._starts = [piece.frame.start for piece in pieces]
        self.references = {address for piece in pieces for address in piece.references}
        self._bounds = {at for p in pieces for at in (p.frame.start, *p.frame.landing_pads)}
        self._data = [*sorted(self.references), 1 << 64]
        self.tables = {piece: set(self._table_targets(piece)) for piece in pieces}

    def piece_at(self, address: int) -> Piece | None:
        place = bisect_right(self._starts, address)
        return self.pieces[place - 1] if place and address in self.pieces[place - 1] else None

    def _entries(self, table: int, form: str, base: int) -> Iterator[int]:
        """A table ends where the next thing that code refers to begins, if not before."""
        size = min(self._data[bisect_right(self._data, table)] - table, _LONGEST_TABLE)
        content, width = self._binary.at(table, size), struct.calcsize(form)
        for (entry,) in struct.iter_unpack(form, content[: len(content) // width * width]):
            if not self._binary.span.start <= base + entry <= self._binary.span.stop:
                return
            yield base + entry

    def _table_targets(self, piece: Piece) -> Iterator[int]:
        """Of its switches. A cold part's table may have been loaded by its hot part."""
        has_jump = any(map(_is_indirect, piece.transfers.values()))
        for table in piece.references:
            if table % 4 == 0 and table not in self._binary.span:
                targets = self._entries(table, "<i", table)
                if has_jump or self._is_in_switch_part(table):
                    yield from (target for target in targets if self._is_label(piece, target))

    def _is_in_switch_part(self, table: int) -> bool:
        first = int.from_bytes(self._binary.at(table, 4), "little", signed=True)
        other = self.piece_at(table + first)
        return bool(other and any(map(_is_indirect, other.transfers.values())))

    def _is_label(self, piece: Piece, target: int) -> bool:
        """A case that cannot happen may point just past the end."""
        other = self.piece_at(target)
        return target != piece.frame.end and bool(other and other.has_instruction_at(target))

    def pinned(self, functions: list[Function]) -> set[int]:
        """Those that no patch can redirect."""
        pinned = self._binary.pointers | self.references | set(self._starts)
        owners = {piece: function for function in functions for piece in function.pieces}
        for piece in self.pieces:
            pinned.update(self.tables[piece], piece.frame.landing_pads)
            owner = owners.get(piece, ())
            for transfer in piece.transfers.values():
                if transfer.flow is Flow.CALL:
                    pinned.add(transfer.end)
                if transfer.target is not None and not (
                    transfer.jumps and transfer.target in owner
                ):
                    pinned.add(transfer.target)
        return pinned

    def _unreached(
        self, piece: Piece, reached: set[int], pinned: set[int]
    ) -> Iterator[tuple[range, int | None]]:
        """After each instruction that does not go on: any padding, and any code with no way in."""
        idle = piece.fillers - reached
        for transfer in piece.transfers.values():
            if transfer.goes_on:
                continue
            place = bisect_right(piece.starts, transfer.end - 1)
            while place < len(piece.starts) and piece.starts[place] in idle:
                place += 1
            if place < len(piece.starts):
                start = piece.starts[place]
                yield range(transfer.end, start), None if start in reached else start
            else:
                yield range(transfer.end, self._end_of_padding(piece, pinned)), None

    def _end_of_padding(self, piece: Piece, pinned: set[int]) -> int:
        end, place = piece.frame.end, bisect_right(self._starts, piece.frame.start)
        gap = range(end, self._starts[place] if place < len(self._starts) else end)
        if not self._is_padding or len(gap) > _LONGEST_PADDING or not pinned.isdisjoint(gap):
            return end
        return gap.stop if self._is_padding(self._binary.at(end, len(gap))) else end

    def complete(self, function: Function, pinned: set[int]) -> list[range]:
        """Finds its labels and exits, or its problem. Returns its padding."""
        if function.problem:
            return []
        inside = {a for piece in function.pieces for a in pinned.intersection(piece.starts)}
        gotos = (inside & self._binary.pointers) - {function.start}
        cases = {a for piece in function.pieces for a in self.tables[piece] if a in function}
        reached = inside | function.sources.keys()
        found = [
            each for piece in function.pieces for each in self._unreached(piece, reached, pinned)
        ]
        strays = {start for _, start in found if start is not None}
        pinned |= strays
        function.labels = gotos | cases | strays
        function.exits = [
            address
            for address, transfer in function.transfers.items()
            if _leaves(function, transfer, has_gotos=bool(gotos))
        ]
        # Only an operand refers to these, as it would to a constant that is kept in the code.
        read = {gap.stop for gap, _ in found if gap.stop in function} & self.references
        read = read - gotos - cases - function.sources.keys() - self._bounds
        function.problem = self._problem(function, cases, strays) or self._data_in(
            function, read, strays, has_gotos=bool(gotos)
        )
        return [] if function.problem else [padding for padding, _ in found if padding]

    def _data_in(
        self, function: Function, read: set[int], strays: set[int], *, has_gotos: bool
    ) -> str | None:
        """Data that looks like a return would be patched."""
        flows = {address: transfer.flow for address, transfer in function.transfers.items()}
        # aarch64's tables are not read, so only a switch explains code that no jump leads to.
        is_explained = has_gotos or Flow.SWITCH in flows.values()
        unexplained = not is_explained and any(flows.get(at) is not Flow.TRAP for at in strays)
        return "it may have data among its instructions" if read or unexplained else None

    def _problem(self, function: Function, cases: set[int], strays: set[int]) -> str | None:
        for transfer in function.transfers.values():
            if (target := transfer.target) is None or not (piece := function.piece_at(target)):
                continue
            if not piece.has_instruction_at(target):
                return "it jumps into the middle of an instruction"
            if transfer.flow is Flow.CALL and target != function.start:
                return "it calls into its own middle"
        if not self._is_padding or not any(map(_is_indirect, function.transfers.values())):
            return None
        has_switch = any(t.flow is Flow.SWITCH for t in function.transfers.values())
        takes_label = any(
            address != function.start and address in function
            for piece in function.pieces
            for address in piece.references
        )
        if strays or (has_switch and (takes_label or not cases)):
            return "it has an indirect jump whose targets are not all known"
        return None


def _leaves(function: Function, transfer: Transfer, *, has_gotos: bool) -> bool:
    if transfer.flow is Flow.RETURN:
        return True
    if transfer.target is not None:
        return transfer.jumps and transfer.target not in function
    return transfer.jumps and not (has_gotos and transfer.may_be_goto)
