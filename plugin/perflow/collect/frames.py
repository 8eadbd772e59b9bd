"""A node's call paths, by module and address."""

import math

import numpy as np
from numpy.typing import NDArray

from perflow.collect.binaries import Binary, BinaryArchiver, Copies
from perflow.collect.spool import ADDRESS_BITS, Records, Spool
from perflow.collect.spool_frames import NamedFrames
from perflow.model.scripts import NamedFrame
from perflow.model.spool_layout import RECORDS
from perflow.store.nodefile import NodeWriter
from perflow.store.schema import from_arrays
from perflow.tables.catalog import NODE_TABLES

Ids = NDArray[np.int32]

_ADDRESS_MASK = (1 << ADDRESS_BITS) - 1
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_SLOT_BITS = 16
# A node's spools share this many new frames of callers, so that memory is bounded. Each has at
# least the second number, and keeps those with the most time.
_MOST_FRAMES, _LEAST_FRAMES = 300_000, 1000
_ELIDED = NamedFrame("native", "[elided]", "[elided]")


def representatives(leaves: NDArray[np.uint64], callers: NDArray[np.uint32]) -> Ids:
    """For each pair, the index of one that equals it. Equal pairs mostly get the same index.

    Pairs are hashed into slots, which takes a fifth of the time of sorting them. Those that lose
    their slot to another pair get a second try, and then stand for themselves.
    """
    chosen = np.arange(len(leaves), dtype=np.int32)
    keys = (leaves * _SPREAD + callers) * _SPREAD
    holders = np.empty(1 << _SLOT_BITS, np.int32)
    left = chosen.copy()
    for turn in (1, 2):
        slots = (keys[left] >> np.uint64(64 - turn * _SLOT_BITS)).astype(np.uint16)
        holders[slots] = left
        found = holders[slots]
        is_equal = (leaves[found] == leaves[left]) & (callers[found] == callers[left])
        chosen[left] = np.where(is_equal, found, left)
        left = left[~is_equal]
    return chosen


class FrameTable:
    """The node's call paths and modules. Ranks of one program share nearly all of them."""

    def __init__(self, copies: Copies, spools: int = 1) -> None:
        self.copies = copies
        self._spools_left = spools
        self.binaries: dict[Binary, int] = {}
        self._named_modules: dict[tuple[str, str], int] = {}  # by language and name
        self._names: dict[NamedFrame, tuple[int, int]] = {}  # each one's module and address
        self._frames: dict[tuple[int, int, int], int] = {}
        self.used: set[int] = set()  # the modules with frames, or whose variables were accessed

    def module(self, binary: Binary) -> int:
        return self.binaries.setdefault(binary, len(self.binaries) + len(self._named_modules) + 1)

    def place_of(self, frame: NamedFrame) -> tuple[int, int]:
        """A module and an address, which are made up for it."""
        unused = len(self.binaries) + len(self._named_modules) + 1
        module = self._named_modules.setdefault((frame.language, frame.module), unused)
        return self._names.setdefault(frame, (module, len(self._names)))

    def frame(self, parent: int, module: int, address: int) -> int:
        """Numbers start at 1. Parent 0 is the root, and module 0 is code in no file."""
        self.used.add(module)
        return self._frames.setdefault((parent, module, address), len(self._frames) + 1)

    def __len__(self) -> int:
        return len(self._frames)

    def take_room(self) -> int:
        """For the next spool. Earlier ones get more, since later ones mostly share their paths."""
        self._spools_left -= 1
        left = _MOST_FRAMES - len(self)
        return max(_LEAST_FRAMES, int(left / math.sqrt(1 + max(0, self._spools_left))))

    def find(self, parent: int, module: int, address: int) -> int | None:
        return self._frames.get((parent, module, address))

    def sampled(self) -> list[Binary]:
        return [binary for binary, number in self.binaries.items() if number in self.used]

    def write(self, writer: NodeWriter, archiver: BinaryArchiver) -> None:
        sampled = set(self.sampled())
        writer.add_rows(
            "module",
            [
                {
                    "module": number,
                    "path": binary.path,
                    "build_id": binary.build_id,
                    "binary": archiver.key_of(binary) if binary in sampled else binary.build_id,
                }
                for binary, number in self.binaries.items()
            ],
        )
        named = self._named_modules.items()
        writer.add_rows(
            "module", [{"module": n, "path": name, "language": lang} for (lang, name), n in named]
        )
        writer.add_rows(
            "name",
            [
                {"module": module, "address": address}
                | {"function": frame.function, "file": frame.file, "line": frame.line}
                for frame, (module, address) in self._names.items()
            ],
        )
        frames = np.array(list(self._frames), np.int64).reshape(-1, 3)
        arrays = dict(zip(("parent", "module", "address"), frames.T, strict=True))
        arrays["frame"] = np.arange(1, len(frames) + 1)
        writer.add("frame", from_arrays(NODE_TABLES["frame"], len(frames), arrays))


def _heaviest_first(spool: Spool, parents: list[int]) -> list[int]:
    """Its nodes, by the samples at and below each. A caller comes before its callees."""
    counts = np.zeros(len(parents) + 1, np.int64)
    for samples in spool.samples(1 << 17):
        callers = samples["caller"].clip(0, len(parents))
        counts += np.bincount(callers, samples["weight_us"], len(counts)).astype(np.int64)
    weights = counts.tolist()
    for number in range(len(parents), 0, -1):
        weights[min(parents[number - 1], number - 1)] += weights[number]
    return sorted(range(1, len(weights)), key=weights.__getitem__, reverse=True)


class SpoolPaths:
    """Translates one spool's stack nodes into the node's frames."""

    def __init__(self, spool: Spool, tree: FrameTable) -> None:
        self._tree = tree
        self._modules = {}
        for number, record in enumerate(spool.records("MODULES", RECORDS["module_record"]), 1):
            if record["end"] and (path := spool.text(int(record["path"]))):  # else, a jitdump
                binary = tree.copies.binary(path, record, spool.unix_ns(0))
                self._modules[number] = tree.module(binary)
        self._named = NamedFrames(spool)
        self._places: dict[int, tuple[int, int]] = {}
        self._translate(spool, tree.take_room())

    def _translate(self, spool: Spool, room: int) -> None:
        """Past its room, the rest of a path is one frame that says so."""
        stacks, tree = spool.records("STACKS", RECORDS["stack_node"]), self._tree
        frames, parents = stacks["frame"].tolist(), stacks["parent"].tolist()
        order = _heaviest_first(spool, parents) if len(stacks) > room else range(1, len(stacks) + 1)
        self._nodes, limit, marks = [0] * (len(stacks) + 1), len(tree) + room, set()
        for number in order:
            if frame := frames[number - 1]:
                parent, place = self.node(parents[number - 1]), self._place(frame)
                if parent in marks:
                    self._nodes[number] = parent
                elif len(tree) < limit:
                    self._nodes[number] = tree.frame(parent, *place)
                elif known := tree.find(parent, *place):
                    self._nodes[number] = known
                else:
                    self._nodes[number] = tree.frame(parent, *tree.place_of(_ELIDED))
                    marks.add(self._nodes[number])

    def node(self, number: int) -> int:
        return self._nodes[number] if number < len(self._nodes) else 0

    def data_module(self, number: int) -> int:
        self._tree.used.add(module := self._modules.get(number, 0))
        return module

    def _place(self, frame: int) -> tuple[int, int]:
        """The node's module, and an address in it."""
        if module := self._modules.get(frame >> ADDRESS_BITS):
            return module, frame & _ADDRESS_MASK
        if frame not in self._places:
            named = self._named.at(frame >> ADDRESS_BITS, frame & _ADDRESS_MASK)
            self._places[frame] = self._tree.place_of(named) if named else (0, 0)
        return self._places[frame]

    def frame(self, parent: int, frame: int) -> int:
        return self._tree.frame(self.node(parent), *self._place(frame))

    def of(self, samples: Records) -> Ids:
        leaves, callers = samples["leaf"].copy(), samples["caller"].copy()
        chosen = representatives(leaves, callers)
        distinct = np.flatnonzero(chosen == np.arange(len(chosen), dtype=np.int32))
        pairs = zip(callers[distinct].tolist(), leaves[distinct].tolist(), strict=True)
        frames = np.empty(len(chosen), np.int32)
        frames[distinct] = [self.frame(caller, leaf) for caller, leaf in pairs]
        return frames[chosen]
