"""The copy behaves as the original, and its counts are exact."""

import platform
import re
from collections import Counter

import pytest

from harness.apps import need
from harness.instrument import (
    EVERYTHING,
    PROGRAMS,
    assert_c_paths,
    assert_cxx_paths,
    only,
)
from perflow.symbols.names import demangle

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is x86-64's assembly")
GUARDED = "-fcf-protection" if platform.machine() == "x86_64" else "-mbranch-protection=standard"


def check(lab, source, program, *options, may_be_cramped=()):
    copy = lab.instrument(program, EVERYTHING, *options)
    result = lab.record_unchanged(program, copy.path)
    cramped = {name: 0 for name in may_be_cramped if "no room" in (copy.skipped[name] or "")}
    wanted = PROGRAMS[source][0] | cramped
    assert only(result.calls, wanted) == wanted
    return result


def callgrind_counts(lab, program):
    options = "--compress-strings=no", "--demangle=no", "--separate-recs=1", "--skip-plt=yes"
    tool = need("valgrind"), "--tool=callgrind", "--callgrind-out-file=counts"
    lab.execute(*tool, *options, program, code=None)
    counts = Counter()
    text = (lab.folder / "counts").read_text()
    for symbol, calls in re.findall(r"^cfn=(.*)\ncalls=(\d+)", text, re.MULTILINE):
        if not symbol.endswith(".cold"):  # it takes a jump to a cold part for a call
            counts[demangle(symbol)] += int(calls)
    return counts


@pytest.mark.parametrize("source", PROGRAMS)
def test_counts_equal_callgrinds(lab, source):
    program = lab.build(source)
    result = check(lab, source, program)
    # Callgrind has no call for what the kernel enters, and takes a switch of stacks for one.
    called = result.calls.keys() - {"handler", "coroutine", "yields"}
    assert only(result.calls, called) == only(callgrind_counts(lab, program), called)
    if source != "heat.f90":
        (assert_c_paths if source == "calls.c" else assert_cxx_paths)(result.paths)


@pytest.mark.parametrize(
    ("source", "compiler", "flags"),
    [
        ("calls.c", None, ["-O0"]),
        ("calls.c", None, ["-Os", "-no-pie", "-fno-pie"]),
        ("calls.c", None, ["-O3", GUARDED, "-fno-plt", "-fno-omit-frame-pointer"]),
        ("calls.c", "clang-19", []),
        ("throws.cpp", None, ["-O3", "-no-pie", "-fno-pie", GUARDED]),
        ("heat.f90", None, ["-O0", "-no-pie"]),
    ],
)
def test_other_builds_with_every_kind_of_probe(lab, source, compiler, flags):
    program = lab.build(source, *flags, compiler=compiler)
    # -Os leaves no padding between functions.
    cramped = ("in_thread", "interpret") if "-Os" in flags else ()
    check(lab, source, program, "--count-loops", "--library-calls", may_be_cramped=cramped)


@pytest.mark.parametrize(
    ("source", "flags"),
    [("calls.c", ["-no-pie", "-fno-pie"]), ("calls.c", []), ("throws.cpp", []), ("heat.f90", [])],
)
def test_stripped(lab, source, flags):
    program = lab.build(source, *flags)
    listed = [line.split() for line in lab.execute("nm", program).stdout.splitlines()]
    names = {f"bare+{int(row[0], 16):#x}": demangle(row[2]) for row in listed if row[1] in "tTW"}
    lab.execute("strip", "-o", "bare", program)
    result = lab.record_unchanged("./bare", lab.instrument("bare", EVERYTHING).path)
    counts = Counter()
    for name, calls in result.calls.items():
        counts[names[name]] += calls
    assert only(counts, PROGRAMS[source][0]) == PROGRAMS[source][0]


@pytest.fixture(scope="module")
def lives(shared):
    program = shared.build("lives.c", "-lm")
    return program, shared.instrument(program, EVERYTHING).path


def test_signals_that_interrupt_probes_lose_no_call(lab, lives):
    result = lab.record(lives[1], "storm")
    steps, handled = map(int, result.stdout.split())
    wanted = {"step": steps, "handler": handled, "in_handler": handled}
    assert only(result.calls, wanted) == wanted


def test_wide_vectors_and_the_floating_point_state_survive(lab, lives):
    assert lab.record_unchanged(*lives, "registers").stdout.endswith("1 0\n")


def test_a_child_counts_only_its_own_calls(lab, lives):
    rows = lab.record(lives[1], "fork").rows
    assert sorted((row["calls"], row["path"]) for row in rows if row["path"][-1] == "step") == [
        (70, ["take_steps", "step"]),
        (105, ["main", "take_steps", "step"]),
    ]


@on_x86
def test_what_cannot_be_patched_safely_is_skipped_with_its_reason(lab):
    program = lab.build("awkward.S", compiler="gcc")
    copy = lab.instrument(program, EVERYTHING)
    reasons = {
        "_start": "entry point",
        "holds_data": "data among its instructions",
        "holds_more": "data among its instructions",
        "one_byte": "no room for a jump at its entry",
        "jumps_inside": "middle of an instruction",
        "calls_inside": "its own middle",
        "is_unknown": "unknown instruction",
        "jumps_anywhere": "targets are not all known",
    }
    assert [name for name, why in reasons.items() if why not in copy.skipped[name]] == []
    result = lab.record(copy.path, code=255)
    assert result.calls == {
        "main": 1,
        "loops_to_entry": 1,
        "returns_flags": 1,
        "keeps_registers": 2,
        "does_nothing": 2,
    }
