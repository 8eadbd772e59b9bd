"""Addresses get the names and lines that the source has."""

import subprocess

import pytest

from harness.apps import SOURCES, compile_app, line_of, need
from harness.steal import timed

HEAVY_LINE = ("three_quarters", str(SOURCES / "split.c"), line_of("split.c", "the heavy line"))


def hottest_line(user):
    return user.row("select function, file, line from lines order by self_s desc limit 1")


def objcopy(*arguments):
    subprocess.run([need("objcopy"), *arguments], check=True)


@pytest.mark.parametrize(
    "flags", [[], ["-no-pie"], ["-gz"], ["-gdwarf-4"], ["-Wl,--build-id=none"], ["-flto"]]
)
def test_a_program_that_is_deleted_after_the_run(user, flags):
    program = compile_app("split.c", user.folder / "app", *flags)
    user.profile(program, 0.2)
    program.unlink()
    assert hottest_line(user) == HEAVY_LINE


def test_a_program_that_is_rebuilt_during_the_run_never_gets_the_new_names(user, apps):
    program = compile_app("split.c", user.folder / "app")
    user.preload("sh", "-c", f"{program} 0.2; cp {apps.frames} {program}")  # with no observer
    user.perflow("import", "out")
    names = [name for (name,) in user.sql("select function from functions where module = 'app'")]
    assert names
    assert all(name.startswith("app+0x") for name in names)
    assert "No copy of app as it ran" in user.perflow("report").stdout


def test_cxx_with_an_inlined_frame(user, apps):
    user.profile(apps.build("names_cxx", "names.cpp"))
    advance = "physics::Solver<double>::advance(int) const"
    (kernel,) = (name for name in user.self_seconds() if "inner_kernel" in name)
    assert user.stacks_of(kernel) == [["main", advance, kernel]]
    assert kernel.startswith("physics::inner_kernel")
    assert hottest_line(user) == (
        kernel,
        str(SOURCES / "names.cpp"),
        line_of("names.cpp", "the inlined line"),
    )
    assert (
        "← physics::Solver::advance " in user.perflow("report", "--callers", "inner_kernel").stdout
    )


@pytest.mark.parametrize("flags", [[], ["-fno-inline"]])
def test_fortran(user, flags):
    assert user.profile(compile_app("names.f90", user.folder / "heat", *flags)).stdout == "done\n"
    assert hottest_line(user)[:2] == ("heat::diffuse", str(SOURCES / "names.f90"))
    assert user.complete_share() > 0.99


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_linked_debug_file_is_kept_too(user, flags):
    program = compile_app("split.c", user.folder / "app", *flags)
    debug = user.folder / "app.debug"
    objcopy("--only-keep-debug", program, debug)
    objcopy("--strip-all", f"--add-gnu-debuglink={debug}", program)
    user.profile(program, 0.2)
    program.unlink()
    debug.unlink()
    assert hottest_line(user) == HEAVY_LINE


def test_debug_symbols_that_are_installed_later_are_found_by_build_id(user):
    program = compile_app(
        "split.c", user.folder / "app", "-no-pie", "-Wl,--build-id=0xabcdef0123456789"
    )
    debug = user.folder / "debug/.build-id/ab/cdef0123456789.debug"
    debug.parent.mkdir(parents=True)
    objcopy("--only-keep-debug", program, debug)
    objcopy("--strip-all", program)
    user.profile(program, 0.4)
    query = "select function, self_s from functions order by 2 desc limit 1"
    name, seconds = user.row(query)
    assert (name[:6], seconds) == ("app+0x", timed(0.3, rel=0.15))
    user.perflow("process", "--again", "last", env={"PERFLOW_DEBUG_DIRS": user.folder / "debug"})
    assert user.row(query) == ("three_quarters", seconds)
    assert hottest_line(user) == HEAVY_LINE


def test_line_tables_are_cached_by_build_id_and_a_damaged_cache_is_rebuilt(user, apps):
    user.profile(apps.split, 0.1)
    build_id = user.value("select build_id from modules where module = 'split'")
    cache = user.own / f"symbols/{build_id}.symcache"
    first = cache.stat().st_ino
    user.profile(apps.split, 0.1)
    assert (user.value("select count(*) from runs"), cache.stat().st_ino) == (2, first)
    cache.write_bytes(b"junk")
    user.profile(apps.split, 0.5)
    assert hottest_line(user) == HEAVY_LINE


def test_with_no_room_for_copies_the_binary_itself_is_read(user, apps):
    (user.folder / "perflow.conf").write_text("binaries_mb = 0")
    user.profile(apps.split, 0.2, env={"PERFLOW_CONFIG": "perflow.conf"})
    assert not list(user.own.glob("binaries/*"))
    assert hottest_line(user) == HEAVY_LINE
