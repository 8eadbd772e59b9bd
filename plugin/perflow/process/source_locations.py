"""Looks up the functions, file and line that symbolizing found for an address."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from perflow.model.call_paths import UNKNOWN, Function
from perflow.model.scripts import GENERATED
from perflow.model.sums import Integers
from perflow.store.nodefile import NodeFile
from perflow.store.schema import Row
from perflow.store.tablefile import read_table
from perflow.symbols.names import module_name


@dataclass(frozen=True, slots=True, eq=False)
class SourceLocation:
    """What one address of one binary was found to be."""

    functions: tuple[Function, ...]
    file: str | None
    line: int | None
    named: bool
    readable: bool
    binary: tuple[str, str | None] | None
    language: str = "native"
    # These are known only for an innermost address, and only where it matters.
    spins: bool | None = None
    is_unoptimized: bool | None = None
    is_fault: bool | None = None  # time in the kernel here is no system call's


Names = dict[tuple[str, str | None], dict[int, SourceLocation]]
NOWHERE = SourceLocation((UNKNOWN,), None, None, named=False, readable=False, binary=None)


def given_locations(node: NodeFile) -> dict[int, dict[int, SourceLocation]]:
    """By module and address, for the frames that came with their names."""
    locations: dict[int, dict[int, SourceLocation]] = defaultdict(dict)
    if rows := node.rows("name"):
        modules = {row["module"]: (row["path"], row["language"]) for row in node.rows("module")}
    for row in rows:
        (path, language), function = modules[row["module"]], row["function"]
        module = None if function == "[elided]" else path if language else module_name(path)
        locations[row["module"]][row["address"]] = SourceLocation(
            ((function, module),),
            row["file"],
            row["line"],
            named=function not in (UNKNOWN[0], GENERATED),
            readable=True,
            binary=(path, None),
            language=language or "native",
        )
    return locations


def read_names(path: Path) -> Names:
    names: Names = defaultdict(dict)
    for batch in read_table(path) if path.exists() else ():
        for binary, rows in itertools.groupby(
            batch.to_pylist(), lambda r: (r["path"], r["binary"])
        ):
            module = module_name(binary[0])
            for row in rows:
                functions = tuple((name, module) for name in row["functions"])
                names[binary][row["address"]] = SourceLocation(
                    functions,
                    row["file"],
                    row["line"],
                    row["named"],
                    row["readable"],
                    binary,
                    **{trait: row[trait] for trait in ("spins", "is_unoptimized", "is_fault")},
                )
    return names


class Variables:
    """The global variables that symbolizing found accessed."""

    def __init__(self, path: Path) -> None:
        self._known: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
        for batch in read_table(path) if path.exists() else ():
            for row in batch.to_pylist():
                self._known[row["path"], row["binary"]].append(row)

    def at(self, binary: tuple[str, str | None], addresses: Integers) -> list[str | None]:
        known = self._known[binary]
        locations = np.searchsorted([row["start"] for row in known], addresses, "right") - 1
        return [
            known[at]["name"]
            if at >= 0 and address < known[at]["start"] + known[at]["size"]
            else None
            for at, address in zip(locations.tolist(), addresses.tolist(), strict=True)
        ]
