"""Builds the programs in tests/apps, each once."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = ROOT / "tests/apps"
COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"}


def need(program):
    path = shutil.which(program)
    if not path:
        pytest.skip(f"{program} is not installed")
    return path


def compile_app(source, output, *flags, compiler=None):
    source = SOURCES / source
    compiler = need(compiler or COMPILERS[source.suffix])
    command = [compiler, "-O2", "-g", "-D_GNU_SOURCE", "-fomit-frame-pointer", "-pthread"]
    command += [f"-I{ROOT}/runtime/include"]
    subprocess.run([*command, source, "-o", output, *flags], cwd=output.parent, check=True)
    return output


def line_of(source, marker):
    lines = (SOURCES / source).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if marker in line)
    return number


class Apps:
    def __init__(self, folder):
        self.folder = folder

    def build(self, name, source, *flags, compiler=None):
        output = self.folder / name
        return output if output.exists() else compile_app(source, output, *flags, compiler=compiler)

    def __getattr__(self, name):
        if not (SOURCES / f"{name}.c").exists():
            raise AttributeError(name)
        return self.build(name, f"{name}.c")

    def go(self, name):
        """Go's cache is kept, since filling it takes ten seconds."""
        variables = os.environ | {"GOCACHE": str(ROOT / ".cache/go"), "GOTOOLCHAIN": "local"}
        command = [need("go"), "build", "-o", self.folder / name, SOURCES / f"{name}.go"]
        subprocess.run(command, env=variables, check=True)
        return self.folder / name

    def mpi_split(self, mpi="openmpi"):
        return self.build(f"split_{mpi}", "split.c", "-DWITH_MPI", compiler=f"mpicc.{mpi}")

    def library(self, function, *flags):
        flags = ["-shared", "-fPIC", "-fno-toplevel-reorder", f"-DNAME={function}", *flags]
        return self.build(f"lib{function}.so", "library.c", *flags)
