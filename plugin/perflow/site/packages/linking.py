"""What a package's programs and libraries need from others."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection


def is_elf(path: Path) -> bool:
    if not path.is_file() or not (".so" in path.name or path.stat().st_mode & 0o100):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def _needed(path: Path) -> list[str]:
    with open(path, "rb") as file:
        section = ELFFile(file).get_section_by_name(".dynamic")
        tags = section.iter_tags("DT_NEEDED") if isinstance(section, DynamicSection) else ()
        return [getattr(tag, "needed") for tag in tags]  # noqa: B009


def libraries_needed(files: Iterable[Path], offered: Mapping[str, Path]) -> set[Path]:
    """Of those offered, by name, the ones that `files` need, directly or not."""
    found: set[Path] = set()
    waiting = list(filter(is_elf, files))
    while waiting:
        new = {offered[name] for name in _needed(waiting.pop()) if name in offered} - found
        found |= new
        waiting += new
    return found


def oldest_glibc(root: Path) -> str:
    """On which everything under `root` runs."""
    releases = [(2, 17)]
    for path in filter(is_elf, root.rglob("*")):
        with open(path, "rb") as file:
            section = ELFFile(file).get_section_by_name(".gnu.version_r")
            needs = section.iter_versions() if isinstance(section, GNUVerNeedSection) else ()
            names = " ".join(version.name for _, versions in needs for version in versions)
        releases += [(2, int(minor)) for minor in re.findall(r"GLIBC_2\.(\d+)", names)]
    return "{}.{}".format(*max(releases))
