"""aarch64 on x86-64, and the reverse, under qemu-user."""

import platform
import subprocess

import pytest

from harness.apps import ROOT, line_of, need
from harness.instrument import (
    APPS,
    C_CALLS,
    CXX_CALLS,
    EVERYTHING,
    assert_c_paths,
    assert_cxx_paths,
    only,
)
from perflow.errors import UsageError

OTHER = "x86_64" if platform.machine() == "aarch64" else "aarch64"
GCC, GXX, QEMU = f"{OTHER}-linux-gnu-gcc", f"{OTHER}-linux-gnu-g++", f"qemu-{OTHER}"
GUARDED = "-mbranch-protection=standard" if OTHER == "aarch64" else "-fcf-protection"
EMULATED = {"prefix": (QEMU, "-L", f"/usr/{OTHER}-linux-gnu")}


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    need(QEMU)
    folder = tmp_path_factory.mktemp("runtime")
    options = "-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_C_COMPILER={need(GCC)}"
    subprocess.run(
        [need("cmake"), "-S", ROOT, "-B", folder, *options, "-DPF_OPTIMIZE=-O0"], check=True
    )
    subprocess.run(["cmake", "--build", folder, "-j2", "-t", "perflow_early"], check=True)
    return f"--runtime={folder}"


@pytest.mark.parametrize("flags", [[], ["-O3", "-no-pie", "-fno-pie", GUARDED]])
def test_c(lab, runtime, flags):
    program = lab.build("calls.c", *flags, compiler=GCC)
    more = ("--count-loops", "--library-calls") if flags else ()
    copy = lab.instrument(program, runtime, EVERYTHING, *more)
    result = lab.record_unchanged(program, copy.path, **EMULATED)
    assert only(result.calls, C_CALLS) == C_CALLS
    if more:
        assert result.calls["pthread_create"] == 4
    else:
        assert_c_paths(result.paths)


def test_exceptions_through_an_instrumented_libstdcxx(lab, runtime):
    program = lab.build("throws.cpp", compiler=GXX)
    copy = lab.instrument(program, runtime, EVERYTHING)
    result = lab.record_unchanged(program, copy.path, **EMULATED)
    assert only(result.calls, CXX_CALLS) == CXX_CALLS
    assert_cxx_paths(result.paths)

    copy = lab.instrument(program, runtime, EVERYTHING, "--include-library=stdc")
    result = lab.record_unchanged(program, copy.path, **EMULATED)
    wanted = CXX_CALLS | {"__cxa_throw": 10, "__cxa_rethrow": 5, "__cxa_begin_catch": 15}
    assert only(result.calls, wanted) == wanted


def test_loops_and_coverage(lab, runtime):
    program = lab.build("loops.c", compiler=GCC)
    copy = lab.instrument(program, runtime, "--mode=coverage", "--count-loops")
    result = lab.record_unchanged(program, copy.path, **EMULATED)
    assert ("divisor" in result.ran, "idle" in result.ran, result.calls) == (True, False, {})
    iterations = {loop["line"]: loop["iterations"] for loop in result.loops}
    wanted = {"/* rows": 20, "/* columns": 600, "/* until zero": 9}
    assert {mark: iterations[line_of(APPS / "loops.c", mark)] for mark in wanted} == wanted


def test_signals_in_probes(lab, runtime):
    copy = lab.instrument(lab.build("lives.c", "-lm", compiler=GCC), runtime, EVERYTHING)
    result = lab.record(*EMULATED["prefix"], copy.path, "storm")
    assert [result.calls["step"], result.calls["handler"]] == [*map(int, result.stdout.split())]


def test_it_needs_that_machines_runtime(lab):
    program = lab.build("loops.c", compiler=GCC)
    with pytest.raises(UsageError, match=f"for {OTHER}.*--runtime"):
        lab.instrument(program)
    assert "nested" in lab.instrument(program, "--dry-run").chosen
