"""Finds room for the jumps that lead from x86-64 code to its stubs.

An instruction with a probe is moved to a stub. Wherever control can still come to a moved
instruction's old place, that place needs a door: a jump to the new one. A door takes five bytes, so
it moves the instructions under it too, and no way may lead to those. Where there is one, the branch
that takes it is moved as well. Where there are just two bytes, the door is a short jump to an
island: five bytes nearby that nothing uses.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from itertools import chain

from perflow.instrument.binary import ElfImage
from perflow.instrument.code import Code, Flow, Function
from perflow.instrument.x86.relocate import can_move, has_rel32

DOOR, SHORT_DOOR = 5, 2
_LIVE, _FREE, _USED = b"\0", b"\1", b"\2"
_DEPTH, _MOST_STEPS = 8, 400


class _Means(IntEnum):
    """Each is tried in turn, since it slows the program more than those before it."""

    PLAIN = 0
    ISLANDS = 1
    BRANCHES = 2
    EVICTION = 3  # moves other instructions, to make an island
    CALLS = 4  # a moved call's return is mispredicted


class Ground:
    """What each byte of a binary's code is used for."""

    def __init__(self, binary: ElfImage, code: Code) -> None:
        self.binary, self.pinned, self.start = binary, code.pinned, binary.span.start
        self.uses = bytearray(len(binary.span) + DOOR)
        for padding in code.padding:
            self.uses[padding.start - self.start : padding.stop - self.start] = _FREE * len(padding)
        self._is_padding = bytes(self.uses)

    def is_padding(self, address: int) -> bool:
        return bool(self._is_padding[address - self.start])


class Room:
    """Of one function. `doors` has the island of each, or None where it needs none."""

    def __init__(self, ground: Ground, function: Function) -> None:
        self._ground, self._transfers = ground, function.transfers
        self.ends = dict(chain.from_iterable(piece.instructions() for piece in function.pieces))
        self._previous = dict(zip(self.ends.values(), self.ends, strict=True))
        self.sources = function.sources
        self.moved: set[int] = set()
        self.doors: dict[int, int | None] = {}
        self._undo: list[Callable[[], object]] = []
        self._means, self._steps = _Means.PLAIN, 0

    def content(self, address: int) -> bytes:
        return self._ground.binary.at(address, self.ends[address] - address)

    def claim(self, address: int, *, with_door: bool = False) -> bool:
        for means in _Means:
            self._means, self._steps = means, 0
            if self._attempt(partial(self._move, address, _DEPTH, with_door=with_door)):
                return True
        return False

    def forget(self, kept: int = 0) -> None:
        while len(self._undo) > kept:
            self._undo.pop()()

    def _attempt(self, step: Callable[[], bool]) -> bool:
        kept = len(self._undo)
        if step():
            return True
        self.forget(kept)
        return False

    def _uses(self, address: int, size: int) -> bytes:
        place = address - self._ground.start
        return bytes(self._ground.uses[place : place + size])

    def _set_uses(self, address: int, uses: bytes) -> None:
        part = slice(address - self._ground.start, address - self._ground.start + len(uses))
        self._undo.append(partial(self._ground.uses.__setitem__, part, self._ground.uses[part]))
        self._ground.uses[part] = uses

    def _use(self, address: int, size: int) -> bool:
        if _USED in self._uses(address, size):
            return False
        self._set_uses(address, _USED * size)
        return True

    def _lift(self, address: int) -> bool:
        self._steps += 1
        transfer, content = self._transfers.get(address), self.content(address)
        if (
            self._steps > _MOST_STEPS
            or (transfer and transfer.flow is Flow.CALL and self._means < _Means.CALLS)
            or not can_move(content, transfer)
        ):
            return False
        self.moved.add(address)
        self._undo.append(partial(self.moved.remove, address))
        self._set_uses(address, self._uses(address, len(content)).replace(_LIVE, _FREE))
        return True

    def _move(self, address: int, depth: int, *, with_door: bool = False) -> bool:
        if address in self.moved:
            return True
        if depth < 0 or not self._lift(address):
            return False
        ways = [self._open_door, self._close_all_ways, self._open_short_door]
        if with_door:
            del ways[1]
        elif (previous := self._falls_from(address)) is None or previous in self.moved:
            ways.insert(0, ways.pop(1))
        return any(self._attempt(partial(way, address, depth)) for way in ways)

    def _falls_from(self, address: int) -> int | None:
        previous = self._previous.get(address)
        if previous is None or self._ground.is_padding(previous):
            return None
        transfer = self._transfers.get(previous)
        return previous if not transfer or transfer.goes_on else None

    def _close_branches(self, address: int, depth: int) -> bool:
        """A branch with a 32-bit distance can be aimed at the stub from where it is."""
        return address not in self._ground.pinned and all(
            source in self.moved
            or has_rel32(self.content(source))
            or (self._means >= _Means.BRANCHES and self._move(source, depth - 2))
            for source in self.sources.get(address, ())
        )

    def _close_all_ways(self, address: int, depth: int) -> bool:
        if not self._close_branches(address, depth):
            return False
        if (previous := self._falls_from(address)) is None or previous in self.moved:
            return True
        is_cheap = previous not in self._transfers or self._means >= _Means.BRANCHES
        return is_cheap and self._move(previous, depth - 1)

    def _clear(self, first: int, end: int, depth: int) -> bool:
        """Moves all that follows the instruction at `first`, up to `end`, and gives it no door."""
        address, covered = self.ends[first], []
        while address < end:
            if self._ground.is_padding(address):
                address += 1
                continue
            if address not in self.ends or address in self.doors:
                return False
            if address not in self.moved:
                if not self._lift(address):
                    return False
                covered.append(address)
            address = self.ends[address]
        return all(self._close_branches(address, depth) for address in covered)

    def _add_door(self, address: int, island: int | None) -> None:
        self.doors[address] = island
        self._undo.append(partial(self.doors.pop, address, None))

    def _open_door(self, address: int, depth: int, size: int = DOOR) -> bool:
        self._add_door(address, None)
        return self._use(address, DOOR) and self._clear(address, address + size, depth)

    def _open_short_door(self, address: int, depth: int) -> bool:
        if self._means < _Means.ISLANDS or not self._use(address, SHORT_DOOR):
            return False
        self._add_door(address, None)
        if not self._clear(address, address + SHORT_DOOR, depth):
            return False
        reach = range(
            max(self._ground.start, address + SHORT_DOOR - 128), address + SHORT_DOOR + 128
        )
        island = self._find_island(reach)
        if island is None and self._means >= _Means.EVICTION and self._evict(address, reach):
            island = self._find_island(reach)
        if island is None:
            return False
        self.doors[address] = island
        return self._use(island, DOOR)

    def _find_island(self, reach: range) -> int | None:
        found = self._uses(reach.start, len(reach) + DOOR - 1).find(_FREE * DOOR)
        return reach.start + found if found >= 0 else None

    def _evict(self, door: int, reach: range) -> bool:
        def evict(address: int) -> bool:
            return self._lift(address) and self._open_door(address, -1, 2 * DOOR)

        # What is nearest to an entry or an exit is the least likely to be in a loop.
        near = [
            start
            for start in range(reach.start - DOOR, reach.stop - DOOR)
            if start in self.ends and start not in self.moved and not self._ground.is_padding(start)
        ]
        near.sort(key=lambda start: abs(start - door))
        return any(self._attempt(partial(evict, start)) for start in near)
