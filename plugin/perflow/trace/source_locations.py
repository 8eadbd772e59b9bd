"""Names the instructions of a trace."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from perflow.collect.binaries import Binary
from perflow.store.paths import UserFolder
from perflow.trace.engine import Rows
from perflow.trace.modules import Module, listed_modules, read_process

logger = logging.getLogger(__name__)

_NONE, _SEVERAL = -1, -2


@dataclass(frozen=True)
class Place:
    function: str | None
    module: str | None
    file: str | None
    line: int | None


def _owners(modules: Sequence[Module], addresses: Rows) -> np.ndarray:
    """Where one library took another's place, an address cannot be told apart."""
    owners = np.full(len(addresses), _NONE)
    for number, module in enumerate(modules):
        bounds = [min(max(each, 0), 2**64 - 1) for each in (module.start, module.end)]
        first, last = addresses.searchsorted(np.array(bounds, np.uint64))
        owners[first:last] = np.where(owners[first:last] == _NONE, number, _SEVERAL)
    return owners


class Namer:
    def __init__(self, own: UserFolder, folder: Path, given: Sequence[Module]) -> None:
        self._own, self._folder, self._given = own, folder, list(dict.fromkeys(given))
        self._listed = listed_modules(folder)

    def _in_module(self, module: Module, addresses: list[int]) -> Iterator[Place]:
        from perflow.symbols.names import module_name
        from perflow.symbols.resolver import Resolver

        name, path = module_name(module.path), Path(module.path)
        if module.key and not module.build_id and _still_there(module):
            resolver = Resolver.of_file(self._own, path, module.key)
        else:
            resolver = Resolver(self._own, module.path, module.key)
        with resolver:
            if module.key and not resolver.found_binary:
                logger.warning("%s has changed or gone, so its addresses stay unnamed.", path)
            for address in addresses:
                if resolver.found_binary:
                    found = resolver.locate(address - module.bias)
                    yield Place(found.functions[-1], name, found.file, found.line)
                else:
                    yield Place(None, name, None, None)

    def places(self, pid: int, addresses: Rows) -> list[Place]:
        """The addresses must be in order."""
        process = read_process(self._folder, pid)
        known = list(dict.fromkeys(process.modules if process else self._listed))
        modules, places = [*self._given, *known], [Place(None, None, None, None)] * len(addresses)
        owners, others = _owners(self._given, addresses), _owners(known, addresses)
        owners = np.where((owners < 0) & (others >= 0), others + len(self._given), owners)
        for number in np.unique(owners[owners >= 0]).tolist():
            logger.info("Naming the instructions of %s", modules[number].path)
            positions = np.flatnonzero(owners == number)
            found = self._in_module(modules[number], addresses[positions].tolist())
            for position, place in zip(positions.tolist(), found, strict=True):
                places[position] = place
        return places


def _still_there(module: Module) -> bool:
    """A binary without a build id is known by its content."""
    return Path(module.path).is_file() and Binary(module.path, None, 0).key() == module.key
