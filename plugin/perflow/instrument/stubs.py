"""The plan for one binary: its stubs, and the patches that lead to them."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from perflow.instrument.code import Function
from perflow.model.spool_layout import read_layout
from perflow.resources import packaged

RECORDS, CONSTANTS = read_layout(packaged("runtime/sources/probes/format.h"))
ENTER, EXIT, RESUME, ITERATE, COVER = (
    CONSTANTS[f"ACTION_{name}"] for name in ("ENTER", "EXIT", "RESUME", "ITERATE", "COVER")
)
REL32, BRANCH, PAGE = (CONSTANTS[f"FIELD_{name}"] for name in ("REL32", "BRANCH", "PAGE"))
POINTER_BYTES = 8


class Probe(NamedTuple):
    action: int
    number: int = 0


@dataclass
class Sites:
    """Where one function's probes go. `taken` ones run as their instruction transfers control."""

    entry: list[Probe] = field(default_factory=list)
    before: dict[int, list[Probe]] = field(default_factory=dict)
    taken: dict[int, list[Probe]] = field(default_factory=dict)


class Patch(NamedTuple):
    """If it has a `field`, its last four bytes hold a distance to the stubs."""

    address: int
    content: bytes
    field: int | None


class Stubs:
    """They are written as if they were at the binary's address 0."""

    def __init__(self, first_probe: int) -> None:
        self.first_probe = first_probe
        self.code = bytearray(POINTER_BYTES * CONSTANTS["ACTIONS"])
        self.fixups: list[tuple[int, int]] = []  # the offset and the field of each distance back
        self.origins: list[tuple[int, int, int, int]] = []  # as in pf_origin
        self.patches: list[Patch] = []

    def stand_for(self, address: int, pushed: int = 0, link: int = 0) -> None:
        """Says how to unwind from the code that is added next."""
        if self.origins and self.origins[-1][1] == len(self.code):
            self.origins.pop()
        self.origins.append((address, len(self.code), pushed, link))

    def flag_of(self, probe: Probe) -> int:
        return -1 - (probe.number - self.first_probe)


class Edit(Protocol):
    """Of one function. It finds room for each site first, and changes nothing until `write`."""

    def claim_entry(self) -> bool: ...
    def claim(self, address: int) -> bool: ...
    def forget_claims(self) -> None: ...
    def write(self, sites: Sites) -> None: ...


class Patcher(Protocol):
    def edit(self, function: Function) -> Edit: ...
