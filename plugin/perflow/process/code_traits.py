"""What the instructions at the innermost addresses of samples say, beyond their names."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from perflow.model.sums import column_of
from perflow.store.nodefile import NodeFile
from perflow.store.schema import Row
from perflow.symbols.instructions import MachineCode
from perflow.symbols.spin_loops import is_in_spin_loop
from perflow.symbols.unoptimized import is_unoptimized

# Decoding takes time, so only addresses with this part of a node's samples are looked at.
_HOT = 0.0005


@dataclass
class Leaves:
    """Innermost addresses in one binary: of many samples, and of time in the kernel."""

    hot: set[int] = field(default_factory=set)
    in_kernel: set[int] = field(default_factory=set)


def leaves_by_module(node: NodeFile) -> dict[int, Leaves]:
    frames = node.table("frame")
    modules, addresses = (frames[name].to_numpy() for name in ("module", "address"))
    # Frames are numbered from 1.
    weights = np.zeros(len(frames) + 1)
    for batch in node.batches("sample", ("frame", "weight_us")):
        numbers = column_of(batch, "frame").clip(0, len(frames))
        weights += np.bincount(numbers, column_of(batch, "weight_us"), len(weights))
    by_address: dict[tuple[int, int], float] = defaultdict(float)
    for place in np.flatnonzero(weights[1:]).tolist():
        by_address[int(modules[place]), int(addresses[place])] += weights[place + 1]
    found: dict[int, Leaves] = defaultdict(Leaves)
    least = _HOT * weights.sum()
    for module, address in (leaf for leaf, weight in by_address.items() if weight >= least):
        found[module].hot.add(address)
    for wall in node.rows("wall"):
        if wall["state"] == "system" and 0 <= (place := (wall["frame"] or 0) - 1) < len(frames):
            found[int(modules[place])].in_kernel.add(int(addresses[place]))
    return found


def traits_by_address(code: MachineCode | None, leaves: Leaves) -> dict[int, Row]:
    """Columns of the table of names."""
    traits: dict[int, Row] = defaultdict(dict)
    if not code:
        return traits
    unoptimized: dict[range | None, bool] = {None: False}
    for address in leaves.hot:
        if (function := code.binary.function_range(address)) and function not in unoptimized:
            unoptimized[function] = is_unoptimized(code, function)
        traits[address] |= {"spins": is_in_spin_loop(code, address)}
        traits[address] |= {"is_unoptimized": unoptimized[function]}
    for address in leaves.in_kernel:
        traits[address] |= {"is_fault": not code.is_at_system_call(address)}
    return traits
