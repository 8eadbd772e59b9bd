"""The shared libraries that a program loads as it starts."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from perflow.errors import PerFlowError
from perflow.instrument.binary import ElfImage

_UNDER_THE_PROBES = re.compile(
    r"(ld-linux|ld-musl|libperflow_|(libc|libc\.musl|libdl|libpthread|librt|libgcc_s)[.-]|lib.san\.)"
)
_MOST_LIBRARIES = 2000
_LISTING_S = 60


@dataclass(frozen=True)
class Library:
    name: str
    path: Path | None

    @property
    def problem(self) -> str | None:
        if _UNDER_THE_PROBES.match(self.name):
            return "the probes and exceptions run on it"
        return None if self.path else "it was not found; set LD_LIBRARY_PATH as for a run"


def with_origin(search_path: str, binary: Path) -> str:
    return re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: str(binary.resolve().parent), search_path)


def _ask_loader(program: ElfImage) -> list[Library] | None:
    try:
        command = ["ldd", str(program.path.resolve())]
        said = subprocess.run(command, capture_output=True, timeout=_LISTING_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    lines = re.findall(
        r"^\t(?:(\S+) => )?(?:(.*/.*) \(0x\w+\)|not found)$", os.fsdecode(said.stdout), re.M
    )
    found = [
        Library(os.path.basename(path or name), Path(path) if path else None)
        for name, path in lines
    ]
    return found or None


def _folders(program: ElfImage, needer: ElfImage) -> list[Path]:
    """The loader's order, as under qemu-user."""
    inherited = [] if needer.runpath else [(needer.rpath, needer), (program.rpath, program)]
    lists = [*inherited, (os.environ.get("LD_LIBRARY_PATH"), program), (needer.runpath, needer)]
    given = [part for text, of in lists for part in with_origin(text or "", of.path).split(":")]
    triple = f"{program.machine}-linux-gnu"
    root = Path(os.environ.get("QEMU_LD_PREFIX") or f"/usr/{triple}")
    usual = [
        base / name for name in (f"lib/{triple}", "lib64", "lib") for base in (root, root / "usr")
    ]
    return [*map(Path, filter(None, given)), *usual, Path("/usr/lib", triple)]


def _search(program: ElfImage) -> list[Library]:
    found: dict[str, Library] = {}
    needers = [program]
    for needer in needers:
        for name in (name for name in needer.needed if name not in found):
            if len(found) >= _MOST_LIBRARIES:
                break
            found[name] = Library(os.path.basename(name), None)
            for path in (folder / name for folder in _folders(program, needer)):
                try:
                    library = ElfImage(path)
                except (OSError, PerFlowError):
                    continue
                if library.machine == program.machine:
                    found[name] = Library(path.name, path)
                    needers.append(library)
                    break
    return list(found.values())


def linked_libraries(program: ElfImage) -> list[Library]:
    """This machine's loader knows best, but not for another machine's program."""
    is_native = program.machine == os.uname().machine
    found = (_ask_loader(program) if is_native else None) or _search(program)
    return [library for library in dict.fromkeys(found) if not library.name.startswith("ld-")]
