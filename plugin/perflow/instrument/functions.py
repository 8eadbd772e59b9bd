"""Divides a binary's code into functions, each with the cold parts that were split off it."""

import logging
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from perflow.instrument.binary import ElfImage
from perflow.instrument.code import Code, Flow, Function, Piece
from perflow.instrument.control_flow import Ways
from perflow.instrument.frames import UnwindEntry, read_frames
from perflow.instrument.machines import MACHINES
from perflow.symbols.elf import Symbol

logger = logging.getLogger(__name__)

_COLD = re.compile(r"\.cold\b|\.__part\.\d+$|\.eh$")
_LARGEST_FUNCTION = 16 << 20


def _frames(binary: ElfImage, symbols: dict[int, Symbol]) -> list[UnwindEntry]:
    """In order. A symbol gives the bounds of a function that has no unwind table."""
    described = sorted(read_frames(binary), key=lambda frame: frame.start)
    starts = [frame.start for frame in described]
    frames = list(described)
    for symbol in symbols.values():
        place = bisect_right(starts, symbol.start + symbol.size - 1)
        if not place or described[place - 1].end <= symbol.start:
            frames.append(UnwindEntry(symbol.start, symbol.start + symbol.size))
    return sorted(
        (f for f in frames if any(s.address <= f.start < f.end <= s.end for s in binary.code)),
        key=lambda frame: frame.start,
    )


def _decode(binary: ElfImage, frames: list[UnwindEntry]) -> list[Piece]:
    pieces = [Piece(frame) for frame in frames]
    farthest = None
    for done, piece in enumerate(pieces):
        logger.info("Reading the code of %s: %d of %d", binary.path.name, done, len(pieces))
        if piece.frame.end - piece.frame.start > _LARGEST_FUNCTION:
            piece.problem = "it is over 16 MiB"
        else:
            MACHINES[binary.machine].decode(binary, piece)
        if farthest and farthest.frame.end > piece.frame.start:
            farthest.problem = piece.problem = "it overlaps another function"
        farthest = piece if not farthest or piece.frame.end > farthest.frame.end else farthest
    return pieces


class _Grouping:
    def __init__(self, binary: ElfImage, ways: Ways, symbols: dict[int, Symbol]) -> None:
        self._symbols = symbols
        self._jumps_from: dict[Piece, set[Piece]] = defaultdict(set)
        self._jumps_to: dict[Piece, set[Piece]] = defaultdict(set)
        self._called = set()
        self._taken = binary.pointers | ways.references
        # Pairs with a jump that no call would be: conditional, or into the middle.
        self._entangled: set[tuple[Piece, Piece]] = set()
        for piece in ways.pieces:
            jumps = [(target, False) for target in (*ways.tables[piece], *piece.frame.landing_pads)]
            for transfer in piece.transfers.values():
                if transfer.flow is Flow.CALL:
                    self._called.add(transfer.target)
                elif transfer.target is not None and transfer.target not in piece:
                    jumps.append((transfer.target, transfer.flow is Flow.JUMP))
            for target, may_be_call in jumps:
                if (other := ways.piece_at(target)) and other is not piece:
                    self._jumps_from[other].add(piece)
                    self._jumps_to[piece].add(other)
                    if not may_be_call or target != other.frame.start:
                        self._entangled |= {(piece, other), (other, piece)}
        self.parts = {piece for piece in ways.pieces if self._is_part(piece)}

    def _is_part(self, piece: Piece) -> bool:
        start = piece.frame.start
        if start in self._symbols:
            return bool(_COLD.search(self._symbols[start].name))
        if start in self._called:
            return False
        if not piece.frame.starts_bare:
            return True
        if start in self._taken or len(self._jumps_from[piece]) != 1:
            return False
        (source,) = self._jumps_from[piece]
        return bool(piece.problem) or (piece, source) in self._entangled

    def pieces_of(self, first: Piece) -> list[Piece]:
        """A part that only exceptions reach is known by its jumps back."""
        found = [first]
        for piece in found:
            back = {p for p in self._jumps_from[piece] if not self._jumps_from[p]}
            linked = self._jumps_to[piece] | {p for p in back if (p, piece) in self._entangled}
            found += sorted((linked & self.parts) - set(found), key=lambda p: p.frame.start)
        return found


def _functions(binary: ElfImage, ways: Ways, symbols: dict[int, Symbol]) -> Iterator[Function]:
    grouping = _Grouping(binary, ways, symbols)
    owners: dict[Piece, Function] = {}
    for piece in ways.pieces:
        if piece in grouping.parts:
            continue
        symbol = symbols.get(piece.frame.start)
        function = Function(grouping.pieces_of(piece), symbol.name if symbol else None)
        for own in function.pieces:
            function.transfers |= own.transfers
            function.problem = function.problem or own.problem
            if (owner := owners.setdefault(own, function)) is not function:
                owner.problem = function.problem = "it shares code with another function"
        if function.start == binary.entry:
            function.problem = "it is the entry point, which nothing calls"
        yield function


def read_code(binary: ElfImage, symbols: dict[int, Symbol]) -> Code:
    ways = Ways(binary, _decode(binary, _frames(binary, symbols)))
    functions = list(_functions(binary, ways, symbols))
    imports = dict(binary.slots)
    for section in binary.sections.values():
        if section.is_code and section not in binary.code:
            stubs = MACHINES[binary.machine].import_stubs(section)
            imports |= {stub: binary.slots[at] for stub, at in stubs.items() if at in binary.slots}
    pinned = ways.pinned(functions) | symbols.keys()
    padding = [gap for function in functions for gap in ways.complete(function, pinned)]
    return Code(functions, pinned, padding, imports)
