"""Names the addresses of one binary."""

import hashlib
import logging
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symbolic.debuginfo import Archive
from symbolic.exceptions import SymbolicError
from symbolic.symcache import SymCache

from perflow.errors import DamagedFileError, PerFlowError
from perflow.store import binaries
from perflow.store.paths import UserFolder, whole_file
from perflow.symbols import libdw
from perflow.symbols.debug import installed_debug_file, linked_debug_file
from perflow.symbols.elf import Elf, Symbol, SymbolTable
from perflow.symbols.instructions import MachineCode
from perflow.symbols.names import demangle, module_name
from perflow.symbols.plt import Stubs

if TYPE_CHECKING:
    from perflow.symbols.debuginfod import Debuginfod

logger = logging.getLogger(__name__)

# dwz adds one of the first two. GCC and Clang write the last with -gsplit-dwarf.
_SIGNS_OF_LINKS = (".gnu_debugaltlink", ".debug_sup", ".debug_gnu_pubnames")


@dataclass(frozen=True)
class Location:
    """`functions` is the address's own, then those inlined into it. The line is the last one's."""

    functions: tuple[str, ...]
    file: str | None
    line: int | None
    named: bool


def _preference(symbol: Symbol) -> tuple[bool, int, int, str]:
    """Of several names for one function, the one that callers write: write, not __libc_write."""
    name = symbol.name.partition("@")[0]
    return symbol.is_local, len(name) - len(name.lstrip("_")), len(name), name


def _line_tables(folder: UserFolder, key: str, source: Path, base: int) -> SymCache | None:
    """Reading a large binary's DWARF takes seconds, so the result is cached by build id."""
    # An instrumented copy has its original's build id, and may start at another address.
    path = folder.symbols / (f"{key}.{base:x}.symcache" if base else f"{key}.symcache")
    with suppress(SymbolicError):
        if path.exists() and (cached := SymCache.open(str(path))).is_latest_version:
            return cached  # type: ignore[no-any-return]
    logger.info("Reading the debug information of %s", source)
    try:
        tables = next(Archive.open(bytes(source)).iter_objects()).make_symcache()
    except (SymbolicError, StopIteration) as error:
        logger.warning("%s has unreadable debug information (%s), so no lines.", source, error)
        return None
    with suppress(OSError, PerFlowError):
        folder.prepare()
        with whole_file(path) as file:
            tables.dump_into(file)
    return tables


class Resolver(ExitStack):
    """`key` is the binary's in the store. `path` is where it was when it ran."""

    def __init__(
        self, folder: UserFolder, path: str, key: str | None, servers: "Debuginfod | None" = None
    ) -> None:
        super().__init__()
        self._servers = servers
        self._linked: libdw.LinkedDwarf | None = None
        self._stubs: Stubs | None = None
        self._module = module_name(path)
        self._binary: Elf | None = None
        self._symbols: list[SymbolTable] = []
        self._lines: SymCache | None = None
        self._base = 0  # symbolic counts from the first segment
        self._debug: Elf | None = None
        if key:
            try:
                self._load(folder, Path(path), key, self._choose_binary(folder, Path(path), key))
            except DamagedFileError as error:
                logger.warning("%s Its addresses stay unnamed.", error)

    @classmethod
    def of_file(cls, folder: UserFolder, path: Path, build_id: str | None) -> "Resolver":
        """For a binary that the user names."""
        resolver = cls(folder, str(path), None)
        with open(path, "rb") as file:
            key = build_id or f"sha256-{hashlib.file_digest(file, 'sha256').hexdigest()}"
        resolver._load(folder, path, key, resolver._open(path))
        return resolver

    @property
    def found_binary(self) -> bool:
        return self._binary is not None

    @property
    def code(self) -> MachineCode | None:
        return MachineCode.of(self._binary)

    def _open(self, path: Path) -> Elf | None:
        with suppress(OSError, ValueError):
            if path.is_file():
                return Elf(self.enter_context(open(path, "rb")), str(path))
        return None

    def _choose_binary(self, folder: UserFolder, path: Path, key: str) -> Elf | None:
        copies: list[tuple[bool, int, Elf]] = []
        for candidate in (binaries.kept_path(folder, key), path):
            with suppress(DamagedFileError):
                elf = self._open(candidate)
                # Whatever is at the old path now may be another build.
                if elf and (candidate != path or elf.build_id == key):
                    copies.append((not elf.has_lines, len(copies), elf))
        return min(copies)[2] if copies else None

    def _load(self, folder: UserFolder, path: Path, key: str, binary: Elf | None) -> None:
        self._binary = binary
        if not binary:
            return
        self._symbols, self._stubs = binary.symbol_tables(), Stubs(binary)
        debug: Elf | None = binary
        if not binary.has_lines:
            debug = self._open(binaries.kept_path(folder, binaries.debug_key(key)))
        if not debug:
            found = linked_debug_file(binary, path) or installed_debug_file(binary, path)
            debug = self._open(found) if found else None
        if not debug and self._servers and binary.build_id:
            self._servers.keep(binary.build_id, key)
            debug = self._open(binaries.kept_path(folder, binaries.debug_key(key)))
        if debug:
            self._open_links(debug, path if debug is binary else Path(debug.name))
            self._base = debug.segments[0].address if debug.segments else 0
            self._lines = _line_tables(folder, key, Path(debug.name), self._base)
            if debug is not binary:
                self._symbols[:0] = debug.symbol_tables()
                self._debug = debug

    def _open_links(self, debug: Elf, original: Path) -> None:
        """A link may be relative, so the file is read where it was made, if it is still there."""
        has_links = any(debug.address_of(name) is not None for name in _SIGNS_OF_LINKS)
        if has_links and libdw.is_installed():
            with suppress(DamagedFileError):
                there = self._open(original) if debug.build_id else None
                if there and there.has_lines and there.build_id == debug.build_id:
                    debug = there
            self._linked = libdw.LinkedDwarf(debug.descriptor)
            self.callback(self._linked.close)

    def variables(self, addresses: Iterable[int]) -> list[Symbol]:
        """Those that hold any of the addresses, in order."""
        files = [elf for elf in (self._debug, self._binary) if elf]
        tables = [table for elf in files for table in elf.symbol_tables(of_data=True)]
        found: list[Symbol] = []
        for address in sorted(addresses):
            if found and address < found[-1].start + found[-1].size:
                continue
            near = (symbol for table in tables for symbol in table.before(address))
            if covering := [symbol for symbol in near if address < symbol.start + symbol.size]:
                found.append(min(covering, key=_preference))
        return [replace(symbol, name=demangle(symbol.name)) for symbol in found]

    def _symbol(self, address: int, function_start: int | None) -> str | None:
        """Only one that covers the address: the nearest may be a stripped function's neighbour."""
        for table in self._symbols:
            covering = [
                symbol
                for symbol in table.before(address)
                if address < symbol.start + symbol.size
                or (not symbol.size and symbol.start == function_start)
            ]
            if covering:
                return min(covering, key=_preference).name
        return None

    def functions(self) -> dict[int, Symbol]:
        """All that have a symbol, by their start."""
        found: dict[int, Symbol] = {}
        for table in reversed(self._symbols):
            found |= {s.start: s for s in sorted(table.symbols(), key=_preference, reverse=True)}
        return found

    def _frames(self, address: int) -> list[Any]:
        """Outermost first. symbolic's fallback is the nearest symbol, with no file."""
        if not self._lines or address < self._base:
            return []
        frames = self._lines.lookup(address - self._base)[::-1]
        return frames if any(frame.full_path for frame in frames) else []

    def own_line(self, address: int) -> tuple[str | None, int | None]:
        """The file and line in the address's own function, and not in one inlined there."""
        frames = self._frames(address)
        return (frames[0].full_path or None, frames[0].line or None) if frames else (None, None)

    def locate(self, address: int) -> Location:
        start = self._binary.function_start(address) if self._binary else None
        symbol = self._symbol(address, start)
        if not symbol and self._stubs and (stub := self._stubs.name_at(address)):
            return Location((stub,), None, None, named=True)
        frames = (self._linked and self._linked.frames(address)) or self._frames(address)
        if not symbol and frames and frames[0].symbol not in ("", "?"):
            symbol = frames[0].symbol
        own = (
            demangle(symbol)
            if symbol
            else f"{self._module}+{address if start is None else start:#x}"
        )
        inlined = [demangle(frame.symbol) for frame in frames[1:] if frame.symbol not in ("", "?")]
        if symbol and ".part." in symbol and inlined[:1] == [own]:
            del inlined[0]  # a function's split-off part is described as a call to itself
        file, line = (
            (frames[-1].full_path or None, frames[-1].line or None) if frames else (None, None)
        )
        return Location((own, *inlined), file, line, symbol is not None)
