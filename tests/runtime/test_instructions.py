"""Spin loops and unoptimized code are told by their instructions, on both architectures."""

import platform
import subprocess

import pytest

from harness.apps import need
from perflow.symbols.elf import Elf
from perflow.symbols.instructions import MachineCode
from perflow.symbols.spin_loops import is_in_spin_loop
from perflow.symbols.unoptimized import is_unoptimized

on_each_machine = pytest.mark.parametrize("machine", sorted({platform.machine(), "aarch64"}))


def functions(apps, machine, level):
    """Each one's name and addresses, with the code."""
    flags = level, "-shared", "-fPIC", *["-fno-omit-frame-pointer"] * (level in ("-O0", "-O1"))
    compiler = f"{machine}-linux-gnu-gcc"
    path = apps.build(f"loops_{machine}{level}.so", "loops.c", *flags, compiler=compiler)
    listing = subprocess.check_output([need("readelf"), "-W", "--dyn-syms", path], text=True)
    code = MachineCode.of(Elf(open(path, "rb"), path.name))  # noqa: SIM115
    for _, start, size, kind, *_, name in (line.split() for line in listing.splitlines()[4:]):
        if kind == "FUNC" and int(size):
            yield name, range(int(start, 16), int(start, 16) + int(size)), code


@on_each_machine
@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3"])
def test_only_loops_that_wait_are_spin_loops(apps, machine, level):
    spinning = {
        name
        for name, addresses, code in functions(apps, machine, level)
        if any(is_in_spin_loop(code, each.address) for each in code.decode(addresses))
    }
    assert spinning == {"waits_with_a_hint", "waits_for_a_flag", "waits_for_a_count"}


@on_each_machine
@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-Os"])
def test_only_code_without_optimization_is_called_so(apps, machine, level):
    found = {
        name for name, span, code in functions(apps, machine, level) if is_unoptimized(code, span)
    }
    assert found >= {"sums", "walks_a_list"} if level == "-O0" else not found
