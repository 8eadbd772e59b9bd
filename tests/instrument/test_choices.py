"""What is instrumented, what is said of the rest, and what is refused."""

import os
import random
import shutil

import pytest

from harness.apps import line_of
from harness.instrument import APPS, EVERYTHING, only
from perflow.errors import PerFlowError, UsageError
from perflow.instrument.program import AVAILABLE, INSTRUMENTED


def build_solver(lab, version, *flags):
    flags = "-shared", "-fPIC", f"-DVERSION={version}", *flags
    return lab.build("solver.c", *flags, name="libsolver.so")


def build_solves(lab, *library_flags):
    build_solver(lab, 1, *library_flags)
    return lab.build("solves.c", "-L.", "-lsolver", "-lm", "-Wl,-rpath,$ORIGIN")


@pytest.fixture(scope="module")
def solves(shared):
    return build_solves(shared)


@pytest.fixture(scope="module")
def throws(shared):
    return shared.build("throws.cpp")


def test_the_default_leaves_out_small_functions(lab, shared):
    copy = lab.instrument(shared.build("loops.c"), "--dry-run")
    assert copy.chosen == {"main", "nested", "divisor", "spins", "idle"}
    copy = lab.instrument(shared.build("heat.f90"), "--dry-run", "--include-module=^grid$")
    assert copy.chosen == {"grid::relax"}
    assert copy.skipped["grid::average"] == "it is too small"
    assert copy.skipped["main"] == "no --include-module matches it"


AREAS = {"shapes::Square::area() const", "shapes::Circle::area() const"}


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (["--include-function=area$"], AREAS),
        (["--include-function=area", "--exclude-function=Circle"], {max(AREAS)}),
        (["--include-function=^_Z7thrower", "--include-function=^main$"], {"thrower(int)", "main"}),
        ([EVERYTHING, "--include-module=^shapes::"], AREAS),
        (["--include-function=area|Guard", "--exclude-module=shapes"], {"Guard::~Guard()"}),
    ],
)
def test_by_function_and_module(lab, throws, options, wanted):
    assert lab.instrument(throws, "--dry-run", *options).chosen == wanted


def test_by_file_and_library(lab, solves, caplog):
    def chosen(*options):
        return lab.instrument(solves, "--dry-run", EVERYTHING, *options).chosen

    own, its = {"main", "wave", "report"}, {"solve", "residual", "set_up"}
    assert chosen("--include-library=solver", r"--include-file=\.c$") == own | its
    assert chosen("--include-library=solver", r"--include-file=solver\.c") == its
    assert chosen("--include-library=solver", r"--exclude-file=solver\.c") & (own | its) == own
    assert chosen("--include-library=solver", "--include-module=libsolver") & (own | its) == its
    assert chosen("--include-library=solver", "--exclude-library=^libs") & (own | its) == own
    assert [each.message for each in caplog.records if each.levelname != "INFO"] == []
    chosen("--include-library=^libc.so", "--exclude-file=nowhere")
    assert "libc.so.6 is left alone" in caplog.text
    assert '--exclude-file "nowhere" matches nothing' in caplog.text


def test_a_dry_run_writes_only_the_lists(lab, solves):
    said = lab.perflow("instrument", "--dry-run", "--exclude-function=report", solves)
    assert "--include-library can add libsolver.so, libm.so.6." in said.stdout
    assert {path.name for path in lab.folder.glob("*.*")} == {AVAILABLE, INSTRUMENTED}
    available, instrumented = (
        [line.split("\t") for line in (lab.folder / name).read_text().splitlines()]
        for name in (AVAILABLE, INSTRUMENTED)
    )
    assert available[0] == instrumented[0] == ["# perflow instrument, format 1"]
    status = {row[5]: row[6] for row in available if row[0] == "solves"}
    assert only(status, ["main", "wave", "report"]) == {
        "main": "instrumented",
        "wave": "skipped: it is too small",
        "report": "skipped: --exclude-function matches it",
    }
    line = line_of(APPS / "solves.c", "int main")
    assert [row[4:] for row in instrumented[2:]] == [[f"{APPS}/solves.c:{line}", "main"]]
    assert ["# libsolver.so", f"{solves.parent}/libsolver.so", "could be instrumented"] in available


def test_a_library_from_its_constructor_on(lab, solves):
    """The copy is in another folder than the $ORIGIN of its library."""
    original = solves.read_bytes()
    copy = lab.instrument(solves, EVERYTHING, "--include-library=solver")
    wanted = {("set_up", "residual"): 1, ("main", "solve"): 12, ("main", "solve", "residual"): 60}
    assert only(lab.record_unchanged(solves, copy.path).paths, wanted) == wanted
    assert solves.read_bytes() == original


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_library_that_has_changed_is_left_alone(lab, flags):
    program = build_solves(lab, *flags)
    copy = lab.instrument(program, EVERYTHING, "--include-library=solver")
    build_solver(lab, 2, *flags)
    result = lab.record(copy.path)
    assert result.stdout == lab.execute(program).stdout
    assert "libsolver.so has changed since it was instrumented" in result.stderr
    assert only(result.calls, ["wave", "solve"]) == {"wave": 12, "solve": 0}


def test_library_calls(lab, solves):
    copy = lab.instrument(solves, EVERYTHING, "--library-calls")
    # A tail call takes its caller's place, and ends before the next call begins.
    wanted = {("main", name): 12 for name in ("solve", "cbrt", "wave", "sin")}
    wanted["main", "report", "printf"] = 1
    assert only(lab.record_unchanged(solves, copy.path).paths, wanted) == wanted

    copy = lab.instrument(solves, "--library-calls", "--exclude-library=libm")
    assert lab.record(copy.path).calls == {"main": 1, "solve": 12, "printf": 1}


def test_a_built_in_default_yields_to_the_environment(lab):
    """libgomp reads its variables as it loads."""
    program = lab.build("team.c", "-fopenmp")
    copy = lab.instrument(program, EVERYTHING, "--env=OMP_NUM_THREADS=5", "--env=A=b=c").path
    lab.environment.pop("OMP_NUM_THREADS", None)
    for env, threads in (({}, 5), ({"OMP_NUM_THREADS": 3}, 3)):
        result = lab.record(copy, env=env)
        assert (result.stdout, result.calls["join"]) == (f"{threads}\n", threads)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-4], "has lost its plan"),
        (lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:], "damaged plan"),
        (lambda content: content[:-8] + b"\x63" + content[-7:], "another version"),
    ],
)
def test_a_copy_with_a_damaged_plan_still_runs(lab, solves, damage, message):
    copy = lab.instrument(solves).path
    copy.write_bytes(damage(copy.read_bytes()))
    result = lab.record(copy)
    assert (result.stdout, result.calls) == (lab.execute(solves).stdout, {})
    assert message in result.stderr


def test_a_script_is_refused_by_the_command(lab):
    (lab.folder / "script").write_text("#!/bin/sh\n")
    said = lab.perflow("instrument", "--", "./script", code=1).stderr
    assert "is a script. Instrument the compiled program that it runs." in said
    assert sorted(os.listdir(lab.folder)) == ["script", "tmp"]


def test_other_files_that_are_refused(lab, solves):
    content = solves.read_bytes()
    files = {"empty": b"", "cut": content[:3000], "narrow": content[:4] + b"\1" + content[5:]}
    files["riscv"] = content[:18] + b"\xf3\0" + content[20:]
    for name, data in files.items():
        (lab.folder / name).write_bytes(data)
    for program, message in {
        lab.build("loops.c", "-static"): "statically linked",
        solves.parent / "libsolver.so": "is not a program.*--include-library",
        lab.instrument(solves).path: "instrumented already",
        "empty": "not an ELF file",
        "cut": "Build or copy it again",
        "narrow": "32-bit",
        "riscv": "not for x86-64 or aarch64",
        "tmp": "not a file",
        "missing": "there is no missing",
    }.items():
        with pytest.raises(PerFlowError, match=message):
            lab.instrument(program)
        assert not (lab.folder / f"{os.path.basename(program)}.inst").exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--include-function=a(", "not a regular expression"),
        ("--env=NAME", "Write NAME=VALUE"),
        ("--env=PERFLOW_SPEC=heep", "heep"),
        ("--output=solves", "the program itself"),
        ("--output=no/such/copy", "cannot write"),
    ],
)
def test_wrong_usage(lab, solves, option, message):
    shutil.copy(solves, lab.folder)
    with pytest.raises(UsageError, match=message):
        lab.instrument("solves", option)
    assert (lab.folder / "solves").read_bytes() == solves.read_bytes()


def test_an_empty_choice_writes_no_copy(lab, solves):
    with pytest.raises(PerFlowError, match="nothing is instrumented"):
        lab.instrument(solves, "--exclude-function=.")
    assert not list(lab.folder.glob("*.inst"))


def test_damage_anywhere_gives_a_plan_or_a_clear_error(lab, throws):
    lab.execute("strip", "-o", "bare", throws)
    content, generator, refused = (lab.folder / "bare").read_bytes(), random.Random(8), 0
    used = [place for place in range(len(content)) if any(content[place // 16 * 16 :][:16])]
    for _ in range(30):
        damaged = bytearray(content)
        for place in generator.sample(used, 12):
            damaged[place] = generator.randrange(256)
        (lab.folder / "damaged").write_bytes(damaged)
        try:
            lab.instrument("damaged", "--dry-run", EVERYTHING, "--count-loops", "--library-calls")
        except PerFlowError:
            refused += 1
    assert 0 < refused < 30
