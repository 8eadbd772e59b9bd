"""Compiles the SPANK plugin. It loads only in the Slurm release that it was compiled for."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perflow.errors import PerFlowError
from perflow.resources import packaged

PLUGIN_NAME = "spank_perflow.so"
# Under runtime/.
SHARED_SOURCES = (
    "base/text.c",
    *(f"grammar/{name}.c" for name in ("config", "events", "libraries", "spec")),
)


@dataclass(frozen=True)
class Slurm:
    bin: Path
    include: Path
    release: str


def _release(number: int) -> str:
    return f"{number >> 16}.{number >> 8 & 0xFF:02}"


def _header_release(include: Path) -> str | None:
    for name in ("slurm_version.h", "slurm.h"):
        header = include / "slurm" / name
        text = header.read_text(errors="replace") if header.exists() else ""
        if match := re.search(r"#define\s+SLURM_VERSION_NUMBER\s+0x([0-9a-fA-F]+)", text):
            return _release(int(match[1], 16))
    return None


def built_for(plugin: Path) -> str | None:
    """The release in its `plugin_version`, which is what Slurm compares with its own."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    with open(plugin, "rb") as file, suppress(ELFError, StopIteration):
        elf = ELFFile(file)
        table = elf.get_section_by_name(".dynsym")
        if isinstance(table, SymbolTableSection) and (
            found := table.get_symbol_by_name("plugin_version")
        ):
            file.seek(next(elf.address_offsets(found[0]["st_value"])))
            return _release(int.from_bytes(file.read(4), "little"))
    return None


def find_slurm(prefix: Path | None = None) -> Slurm:
    """The installation under `prefix`, or the one whose srun is on PATH."""
    srun = shutil.which("srun", path=str(prefix / "bin") if prefix else None)
    if not srun:
        raise PerFlowError(
            f"there is no srun {f'in {prefix}/bin' if prefix else 'on PATH'}. Install Slurm "
            "(Debian: slurm-client libslurm-dev), or put its bin folder on PATH."
        )
    bin_folder = Path(srun).resolve().parent
    include = bin_folder.parent / "include"
    release = _header_release(include)
    if not release or not (include / "slurm/spank.h").exists():
        raise PerFlowError(
            f"Slurm's headers are not in {include}. Install them: libslurm-dev on Debian, "
            "slurm-devel on Red Hat and SUSE."
        )
    version = subprocess.run([srun, "--version"], capture_output=True, text=True).stdout
    if (match := re.search(r"(\d+\.\d+)\.", version)) and match[1] != release:
        raise PerFlowError(
            f"{srun} is Slurm {match[1]}, but the headers in {include} are of {release}. "
            "Install the matching headers."
        )
    return Slurm(bin_folder, include, release)


def compile_plugin(slurm: Slurm, output: Path) -> None:
    spank, runtime = packaged("spank"), packaged("runtime")
    sources = [*sorted(spank.glob("*.c")), *(runtime / name for name in SHARED_SOURCES)]
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, "-std=gnu11", "-D_GNU_SOURCE", "-O1", "-shared", "-fPIC", f"-I{runtime}"]
    command += [
        f"-I{slurm.include}",
        "-Xlinker",
        f"--version-script={spank / 'exports.map'}",
    ]
    try:
        result = subprocess.run(
            [*command, *map(str, sources), "-o", str(output)], capture_output=True, text=True
        )
    except FileNotFoundError:
        raise PerFlowError(
            f'there is no C compiler "{compiler[0]}" to build the plugin with. '
            "Install gcc, or set CC."
        ) from None
    if result.returncode:
        raise PerFlowError(
            f"the plugin does not compile against Slurm {slurm.release}:\n{result.stderr[-4000:]}"
        )
