"""A node's call paths, by module and address."""

import numpy as np
from numpy.typing import NDArray

from perflow.collect.binaries import Binary
from perflow.collect.images import without_deleted
from perflow.collect.layout import RECORDS
from perflow.collect.spool import ADDRESS_BITS, Records, Spool
from perflow.store.nodefile import NodeWriter
from perflow.store.schema import NODE_TABLES, from_arrays

Ids = NDArray[np.int64]

_ADDRESS_MASK = (1 << ADDRESS_BITS) - 1


class CallTree:
    """The node's call paths and modules. Ranks of one program share nearly all of them."""

    def __init__(self) -> None:
        self.binaries: dict[Binary, int] = {}
        self._frames: dict[tuple[int, int, int], int] = {}
        self.with_data: set[int] = set()  # the modules whose variables were accessed

    def module(self, binary: Binary) -> int:
        return self.binaries.setdefault(binary, len(self.binaries) + 1)

    def frame(self, parent: int, module: int, address: int) -> int:
        """Numbers start at 1. Parent 0 is the root, and module 0 is code in no file."""
        return self._frames.setdefault((parent, module, address), len(self._frames) + 1)

    def sampled(self) -> list[Binary]:
        used = {module for _, module, _ in self._frames} | self.with_data
        return [binary for binary, number in self.binaries.items() if number in used]

    def write(self, writer: NodeWriter) -> None:
        sampled = set(self.sampled())
        writer.add_rows(
            "module",
            [
                {
                    "module": number,
                    "path": binary.path,
                    "build_id": binary.build_id,
                    "binary": binary.key() if binary in sampled else binary.build_id,
                }
                for binary, number in self.binaries.items()
            ],
        )
        frames = np.array(list(self._frames), np.int64).reshape(-1, 3)
        arrays = dict(zip(("parent", "module", "address"), frames.T, strict=True))
        arrays["frame"] = np.arange(1, len(frames) + 1)
        writer.add("frame", from_arrays(NODE_TABLES["frame"], len(frames), arrays))


class SpoolPaths:
    """Translates one spool's stack nodes into the node's frames."""

    def __init__(self, spool: Spool, tree: CallTree) -> None:
        self._tree = tree
        self._modules = {}
        for number, record in enumerate(spool.records("MODULES", RECORDS["module_record"]), 1):
            if path := spool.text(int(record["path"])):
                build_id = record["build_id"][: record["build_id_length"]].tobytes().hex() or None
                found_ns = spool.unix_ns(int(record["found_ns"]))
                binary = Binary.seen(without_deleted(path), build_id, found_ns)
                self._modules[number] = tree.module(binary)
        self._nodes = [0]
        for frame, parent, _ in spool.records("STACKS", RECORDS["stack_node"]).tolist():
            self._nodes.append(self.frame(parent, frame) if frame else 0)

    def node(self, number: int) -> int:
        return self._nodes[number] if number < len(self._nodes) else 0

    def data_module(self, number: int) -> int:
        self._tree.with_data.add(module := self._modules.get(number, 0))
        return module

    def frame(self, parent: int, frame: int) -> int:
        return self._tree.frame(
            self.node(parent),
            self._modules.get(frame >> ADDRESS_BITS, 0),
            frame & _ADDRESS_MASK,
        )

    def of(self, samples: Records) -> Ids:
        leaves, leaf_index = np.unique(samples["leaf"], return_inverse=True)
        pairs, index = np.unique(leaf_index << 32 | samples["caller"], return_inverse=True)
        distinct = zip((pairs & 0xFFFFFFFF).tolist(), leaves[pairs >> 32].tolist(), strict=True)
        return np.array([self.frame(caller, leaf) for caller, leaf in distinct], np.int64)[index]
