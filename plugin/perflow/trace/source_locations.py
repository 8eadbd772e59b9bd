"""Finds what a trace's addresses are: functions, lines, machine code and variables."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from perflow.collect.binaries import Binary
from perflow.store.paths import UserFolder
from perflow.trace.modules import Module
from perflow.trace.tallies import Rows

if TYPE_CHECKING:
    from perflow.symbols.resolver import Resolver

logger = logging.getLogger(__name__)

_NONE, _SEVERAL = -1, -2


@dataclass(frozen=True)
class Place:
    function: str | None
    module: str | None
    file: str | None
    line: int | None


NOWHERE = Place(None, None, None, None)


def _owners(modules: Sequence[Module], addresses: Rows) -> np.ndarray:
    """Where one library took another's place, an address cannot be told apart."""
    owners = np.full(len(addresses), _NONE)
    for number, module in enumerate(modules):
        bounds = [min(max(each, 0), 2**64 - 1) for each in (module.start, module.end)]
        first, last = addresses.searchsorted(np.array(bounds, np.uint64))
        owners[first:last] = np.where(owners[first:last] == _NONE, number, _SEVERAL)
    return owners


def _still_there(module: Module) -> bool:
    """A binary without a build id is known by its content."""
    return Path(module.path).is_file() and Binary(module.path, None, 0).key() == module.key


class Namer(ExitStack):
    """`modules_of` gives a process's, by its id. Those that the user has `given` come first.

    Its methods take `sites`: rows that start with a process's id and an address.
    """

    def __init__(
        self,
        own: UserFolder,
        modules_of: Callable[[int], Sequence[Module]],
        given: Sequence[Module],
    ) -> None:
        super().__init__()
        self._own, self._modules_of, self._given = own, modules_of, list(dict.fromkeys(given))
        self._resolvers: dict[tuple[str, str | None], Resolver] = {}
        self._places: dict[tuple[str, str | None, int], Place] = {}

    def _resolver(self, module: Module) -> "Resolver":
        from perflow.symbols.resolver import Resolver

        if (known := self._resolvers.get((module.path, module.key))) is not None:
            return known
        logger.info("Naming the instructions of %s", module.path)
        if module.key and not module.build_id and _still_there(module):
            resolver = Resolver.of_file(self._own, Path(module.path), module.key)
        else:
            resolver = Resolver(self._own, module.path, module.key)
        if module.key and not resolver.found_binary:
            logger.warning("%s has changed or gone, so its addresses stay unnamed.", module.path)
        self._resolvers[module.path, module.key] = self.enter_context(resolver)
        return resolver

    def _in_modules(self, sites: Rows) -> Iterator[tuple[int, Module, int]]:
        """Of each site that is in one: its position, its module, and its address in the file."""
        order = np.lexsort((sites[:, 1], sites[:, 0]))
        pids, starts = np.unique(sites[order, 0], return_index=True)
        for pid, positions in zip(pids.tolist(), np.split(order, starts[1:]), strict=False):
            addresses, known = sites[positions, 1], list(dict.fromkeys(self._modules_of(pid)))
            owners, others = _owners(self._given, addresses), _owners(known, addresses)
            owners = np.where((owners < 0) & (others >= 0), others + len(self._given), owners)
            modules = [*self._given, *known]
            for position, owner, address in zip(
                positions.tolist(), owners.tolist(), addresses.tolist(), strict=True
            ):
                if owner >= 0:
                    yield position, modules[owner], address - modules[owner].bias

    def _place(self, module: Module, address: int) -> Place:
        from perflow.symbols.names import module_name

        if not (resolver := self._resolver(module)).found_binary:
            return Place(None, module_name(module.path), None, None)
        found = resolver.locate(address)
        return Place(found.functions[-1], module_name(module.path), found.file, found.line)

    def places(self, sites: Rows) -> list[Place]:
        places = [NOWHERE] * len(sites)
        for position, module, address in self._in_modules(sites):
            if (key := (module.path, module.key, address)) not in self._places:
                self._places[key] = self._place(module, address)
            places[position] = self._places[key]
        return places

    def encodings(self, sites: Rows) -> list[bytes]:
        """The third column has each instruction's size. Empty where the binary is not known."""
        encodings, sizes = [b""] * len(sites), sites[:, 2].tolist()
        for position, module, address in self._in_modules(sites):
            if code := self._resolver(module).code:
                encodings[position] = code.binary.read_at(address, sizes[position])
        return encodings

    def variable(self, pid: int, address: int) -> tuple[str, int] | None:
        """The global that holds the address, and the offset in it."""
        # A module's end leaves out the variables that start as zeros, so the nearest is asked.
        below = [each for each in (*self._given, *self._modules_of(pid)) if each.start <= address]
        if module := max(below, key=lambda each: each.start, default=None):
            for symbol in self._resolver(module).variables([(address - module.bias) % 2**64]):
                return symbol.name, address - module.bias - symbol.start
        return None
