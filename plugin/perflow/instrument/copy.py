"""Writes the copy of a program that loads the runtime, and ends with its plan."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from perflow.errors import PerFlowError, UsageError
from perflow.instrument.binary import ElfImage
from perflow.instrument.libraries import with_origin
from perflow.output import written


def check_runtime(program: ElfImage, folder: Path, libraries: list[str]) -> None:
    if re.search(r"[:$]", str(folder)):
        raise PerFlowError(
            f"the loader cannot search {folder}, which has a : or a $ in it. "
            "Copy its libraries elsewhere, and name that with --runtime."
        )
    for path in (folder / name for name in libraries):
        if not path.exists() or ElfImage(path).machine != program.machine:
            raise UsageError(
                f"{folder} has no {path.name} for {program.machine}. Instrument the program on "
                "such a machine, or give --runtime the folder of a build for it."
            )


def _patchelf(program: ElfImage, *arguments: str | Path) -> None:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if not (tool := shutil.which("patchelf", path=folders)):
        raise PerFlowError("there is no patchelf. Install it with: pip install patchelf")
    said = subprocess.run([tool, *arguments], capture_output=True, text=True, errors="replace")
    if said.returncode:
        reason = said.stderr.strip() or f"exit code {said.returncode}"
        raise PerFlowError(f"patchelf cannot rewrite {program.path} ({reason}). Link it again.")


def _search_path(program: ElfImage, output: Path, runtime: Path) -> str:
    own = program.runpath or program.rpath or ""
    if output.resolve().parent != program.path.resolve().parent:
        own = with_origin(own, program.path)
    return f"{own}:{runtime}" if own else str(runtime)


def _with_first_needed_last(binary: ElfImage, count: int) -> ElfImage:
    """patchelf can only add a library before the others."""
    content, offsets = bytearray(binary.content), binary.needed_offsets
    for to, source in zip(offsets, offsets[count:] + offsets[:count], strict=True):
        content[to : to + 8] = binary.content[source : source + 8]
    return ElfImage(binary.path, bytes(content))


def write_copy(
    program: ElfImage, output: Path, plan: bytes, runtime: Path, first: list[str], last: list[str]
) -> None:
    """The libraries in `first` come before the program's own, as preloads would."""
    with tempfile.TemporaryDirectory(prefix="perflow-") as folder:
        copy = Path(folder, "copy")
        copy.write_bytes(program.content)
        for name in reversed([*last, *first]):
            _patchelf(program, "--add-needed", name, copy)
        # Libraries inherit an RPATH and not a RUNPATH, so it keeps its kind.
        kind = ["--force-rpath"] if program.rpath and not program.runpath else []
        _patchelf(program, *kind, "--set-rpath", _search_path(program, output, runtime), copy)
        rewritten = _with_first_needed_last(ElfImage(copy), len(last))
    if rewritten.code != program.code or rewritten.needed != [*first, *program.needed, *last]:
        raise PerFlowError(f"patchelf damaged its copy of {program.path}. Upgrade patchelf.")
    with written(output) as file:
        file.write(rewritten.content + plan)
        mode = os.fstat(file.fileno()).st_mode & 0o777
        os.fchmod(file.fileno(), mode | (mode & 0o444) >> 2)
