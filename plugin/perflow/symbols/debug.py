"""Finds a binary's separate debug file, where gdb would."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from perflow.errors import DamagedFileError
from perflow.symbols.elf import Elf


def _roots() -> list[Path]:
    extra = os.environ.get("PERFLOW_DEBUG_DIRS", "").split(":")
    return [Path(root) for root in (*extra, "/usr/lib/debug") if root]


def _belongs_to(binary: Elf, candidate: Path) -> bool:
    with suppress(OSError, ValueError, DamagedFileError):
        if candidate.is_file():
            with open(candidate, "rb") as file:
                if binary.build_id:
                    debug = Elf(file, str(candidate))
                    return debug.build_id == binary.build_id and debug.has_lines
                crc = 0
                while block := file.read(1 << 20):
                    crc = zlib.crc32(block, crc)
                return binary.debug_link is not None and crc == binary.debug_link[1]
    return False


def _linked(binary: Elf, folders: list[Path]) -> list[Path]:
    if not binary.debug_link:
        return []
    return [folder / os.fsdecode(binary.debug_link[0]) for folder in folders]


def linked_debug_file(binary: Elf, path: Path) -> Path | None:
    """The one that .gnu_debuglink names, beside the binary at `path`."""
    candidates = _linked(binary, [path.parent, path.parent / ".debug"])
    return next((file for file in candidates if _belongs_to(binary, file)), None)


def installed_debug_file(binary: Elf, path: Path) -> Path | None:
    """The one that a debug package installed."""
    candidates = _linked(binary, [root / str(path.parent).lstrip("/") for root in _roots()])
    if build_id := binary.build_id:
        candidates += [root / f".build-id/{build_id[:2]}/{build_id[2:]}.debug" for root in _roots()]
    return next((file for file in candidates if _belongs_to(binary, file)), None)
