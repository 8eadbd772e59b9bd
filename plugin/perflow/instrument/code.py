"""Machine code as planning sees it, on either machine."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from perflow.instrument.frames import UnwindEntry


class Flow(Enum):
    CALL = auto()
    BRANCH = auto()  # or else it goes on
    JUMP = auto()
    SWITCH = auto()  # a jump to an address that was computed from a table of offsets
    RETURN = auto()
    TRAP = auto()


@dataclass(slots=True)
class Transfer:
    """An instruction that does not simply go on to the next, which is at `end`."""

    flow: Flow
    end: int
    target: int | None = None
    slot: int | None = None  # the fixed place in memory that holds its target
    may_be_goto: bool = False  # its target is in a register, or in an array

    @property
    def goes_on(self) -> bool:
        return self.flow in (Flow.CALL, Flow.BRANCH)

    @property
    def jumps(self) -> bool:
        return self.flow in (Flow.JUMP, Flow.BRANCH)


@dataclass(slots=True, eq=False)
class Piece:
    """The instructions of one frame: a function, or a part that the compiler split off one."""

    frame: UnwindEntry
    starts: list[int] = field(default_factory=list)
    transfers: dict[int, Transfer] = field(default_factory=dict)
    references: set[int] = field(default_factory=set)  # what may be addresses, in its operands
    fillers: set[int] = field(default_factory=set)  # instructions that may be padding
    problem: str | None = None

    def __contains__(self, address: int) -> bool:
        return self.frame.start <= address < self.frame.end

    def has_instruction_at(self, address: int) -> bool:
        place = bisect_left(self.starts, address)
        return place < len(self.starts) and self.starts[place] == address

    def instructions(self) -> Iterator[tuple[int, int]]:
        """The start and the end of each."""
        return zip(self.starts, [*self.starts[1:], self.frame.end], strict=False)


@dataclass(eq=False)
class Function:
    """The first of its pieces has its entry. One with a `problem` is never touched."""

    pieces: list[Piece]
    symbol: str | None
    problem: str | None = None
    transfers: dict[int, Transfer] = field(default_factory=dict)
    labels: set[int] = field(default_factory=set)  # where its indirect jumps may go
    exits: list[int] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.pieces[0].frame.start

    @property
    def size(self) -> int:
        return sum(piece.frame.end - piece.frame.start for piece in self.pieces)

    @property
    def instruction_count(self) -> int:
        return sum(len(piece.starts) for piece in self.pieces)

    def __contains__(self, address: int) -> bool:
        return self.piece_at(address) is not None

    def piece_at(self, address: int) -> Piece | None:
        for piece in self.pieces:
            if piece.frame.start <= address < piece.frame.end:
                return piece
        return None

    @cached_property
    def sources(self) -> dict[int, list[int]]:
        """For each address, the function's own direct jumps to it."""
        found: dict[int, list[int]] = {}
        for address, transfer in self.transfers.items():
            if transfer.jumps and transfer.target is not None:
                found.setdefault(transfer.target, []).append(address)
        return found


@dataclass(frozen=True)
class Code:
    """All of a binary's."""

    functions: list[Function]
    # Control can come to these by a way that cannot be redirected.
    pinned: set[int]
    padding: list[range]  # never run
    imports: dict[int, str]  # by the address of its stub in the PLT, or of its slot

    def import_of(self, transfer: Transfer) -> str | None:
        return self.imports.get(transfer.target or transfer.slot or 0)
