"""Massif's timeline, and the tree of its peak."""

import re
from collections.abc import Iterable

from perflow.formats.named_stacks import Frame, TextFile
from perflow.formats.valgrind.output import Output
from perflow.store.schema import Row

_NODE = re.compile(r"( *)n\d+: (\d{1,18}) (.*)")
_FIELDS = {"snapshot": "snapshot", "time": "time", "mem_heap_B": "heap_bytes"}
_FIELDS |= {"mem_heap_extra_B": "extra_bytes", "mem_stacks_B": "stack_bytes"}


def _sites(output: Output, nodes: list[tuple[int, int, str]]) -> list[tuple[list[Frame], Row]]:
    """The tree starts at the allocator, and a node's children are its callers."""
    sites: list[tuple[list[Frame], Row]] = []
    above: list[tuple[list[Frame], Row]] = []
    for depth, held, text in nodes:
        del above[depth:]
        frames = [output.frame(text), *above[-1][0]] if above else []
        if above:
            above[-1][1]["peak_bytes"] -= held
        above.append((frames, {"kind": "heap", "peak_bytes": held}))
        sites.append(above[-1])
    return [site for site in sites if site[1]["peak_bytes"] > 0]


def read(text: TextFile, lines: Iterable[str]) -> Output:
    output, unit = Output(), None
    snapshots = output.rows["massif"]
    tree: list[tuple[int, int, str]] = []
    kept: tuple[tuple[bool, int], list[tuple[int, int, str]]] = (False, -1), []
    for line in lines:
        key, _, value = line.strip().partition("=")
        if line.startswith("cmd:"):
            output.command = line[4:].split()
        elif line.startswith("time_unit:"):
            unit = line[10:].strip()
        elif key == "snapshot" and re.fullmatch(r"[0-9]{1,9}", value):
            snapshots.append({"snapshot": int(value), "time_unit": unit, "is_peak": False})
        elif key in _FIELDS:
            if not snapshots or not re.fullmatch(r"[0-9]{1,18}", value):
                raise text.fault("is not as Massif writes it. Run Massif again")
            snapshots[-1][_FIELDS[key]] = int(value)
        elif key == "heap_tree" and value != "empty" and snapshots:
            # A run that was killed has no peak, so its largest tree stands in.
            snapshots[-1]["is_peak"], tree = value == "peak", []
            if (weight := (value == "peak", snapshots[-1].get("heap_bytes", 0))) >= kept[0]:
                kept = weight, tree
        elif node := _NODE.fullmatch(line):
            tree.append((len(node[1]), int(node[2]), node[3]))
    if not snapshots or "stack_bytes" not in snapshots[-1]:
        raise text.fault(
            "is the last, and ends no snapshot. Copy the whole file, or run Massif again"
        )
    output.peak_bytes = max(row.get("heap_bytes", 0) for row in snapshots)
    output.sites = _sites(output, kept[1])
    return output
