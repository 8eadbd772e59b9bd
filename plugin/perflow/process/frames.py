"""Turns a node file's frames into call paths by function, with interpreters' frames folded away."""

import re
from dataclasses import dataclass, field

from perflow.model.call_paths import STATUS_NAMES, CallPaths
from perflow.model.folding import Folded, fold
from perflow.model.scripts import COMPILING, GARBAGE
from perflow.process.source_locations import NOWHERE, Names, SourceLocation, given_locations
from perflow.store.nodefile import NodeFile

COMPLETE, ELIDED = (
    next(number for number, name in STATUS_NAMES.items() if name == wanted)
    for wanted in ("complete", "elided")
)
# HotSpot's own threads, by the first 15 letters of their names.
_JVM_THREADS = {
    GARBAGE: re.compile(
        r"GC Thread|G1 |ParGC|CMS |Shenandoah|[XZ](Worker|Driver|Director)|VM Thread"
    ),
    COMPILING: re.compile(r"C[12] CompilerThre|JVMCI|Sweeper thread"),
}


@dataclass
class NodeFrames:
    """Each list is by the number of a frame in the node file. Frame 0 is the root.

    A frame that is folded away has the parent, the location and the path of the one that it is in.
    """

    parents: list[int] = field(default_factory=lambda: [0])
    locations: list[SourceLocation] = field(default_factory=lambda: [NOWHERE])
    path_nodes: list[int] = field(default_factory=lambda: [0])  # in the run's CallPaths
    hidden: set[int] = field(default_factory=set)
    # The parents and locations before folding, in a run that has an interpreter.
    unfolded: list[tuple[int, SourceLocation]] = field(default_factory=lambda: [(0, NOWHERE)])
    # The one frame that stands for all stacks of a thread, by process and thread.
    marks: dict[tuple[int, int], int] = field(default_factory=dict)

    def _add(self, parent: int, location: SourceLocation, node: int) -> None:
        self.parents.append(parent)
        self.locations.append(location)
        self.path_nodes.append(node)

    def own_location(self, frame: int) -> SourceLocation:
        """Even of a frame that is folded away."""
        return self.unfolded[frame][1] if 0 < frame < len(self.unfolded) else self.locations[frame]

    def path_id(self, paths: CallPaths, frame: int, status: int) -> int:
        if status != ELIDED and self.own_location(frame).spins:
            return paths.path_id(paths.spinning(self.path_nodes[frame]), status)
        if status != ELIDED:
            return paths.path_id(self.path_nodes[frame], status)
        leaf = () if frame in self.hidden else self.locations[frame].functions
        known = self.path_nodes[self.parents[frame] if leaf else frame]
        return paths.path_id(paths.extend(known, (("[elided]", None), *leaf)), status)

    def _fold(self, paths: CallPaths) -> None:
        folded = [Folded()]
        for frame, (parent, location) in enumerate(self.unfolded[1:], 1):
            folded.append(now := fold(paths, folded[parent], location.functions, location.language))
            if now.is_hidden:
                self.hidden.add(frame)
                self._add(self.parents[parent], self.locations[parent], now.node)
            else:
                is_first = now.host is None and folded[parent].host is not None
                self._add(0 if is_first else parent, location, now.node)

    def _mark_jvm_threads(self, node: NodeFile, paths: CallPaths) -> None:
        jvms = {row["process"] for row in node.rows("interpreter") if row["language"] == "java"}
        threads = [row for row in node.rows("thread") if row["process"] in jvms] if jvms else []
        for mark, names in _JVM_THREADS.items() if threads else ():
            own = (row for row in threads if names.match(row["name"] or ""))
            self.marks |= {(row["process"], row["thread"]): len(self.parents) for row in own}
            location = SourceLocation(((mark, "java"),), None, None, True, True, None, "java")
            self._add(0, location, paths.extend(0, location.functions))

    @classmethod
    def read(cls, node: NodeFile, names: Names, paths: CallPaths, *, folds: bool) -> "NodeFrames":
        locations_in = given_locations(node)
        for row in node.rows("module"):
            locations_in.setdefault(row["module"], names.get((row["path"], row["binary"]), {}))
        frames = cls()
        for batch in node.batches("frame"):
            columns = (batch[name].to_pylist() for name in ("parent", "module", "address"))
            for parent, module, address in zip(*columns, strict=True):
                location = locations_in[module].get(address, NOWHERE)
                if folds:
                    frames.unfolded.append((parent, location))
                else:
                    path = paths.extend(frames.path_nodes[parent], location.functions)
                    frames._add(parent, location, path)
        if folds:
            frames._fold(paths)
            frames._mark_jvm_threads(node, paths)
        return frames
