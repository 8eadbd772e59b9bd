"""Heap profiles of programs whose allocations are known."""

import ctypes.util
import json
import os
import re
import sys

import pytest
from pytest import approx

from harness.apps import ROOT, SOURCES, compile_app, line_of, need
from harness.steal import timed
from harness.user import wait_until

MIB = 1 << 20
# Allocations, their bytes, those at the peak, and those never freed.
KNOWN = {
    "scratch": (1000, 100_000, 0, 0),
    "forgotten": (100, 4000, 4000, 4000),
    "stretched": (3, 6 * MIB, 3 * MIB, 0),
    "grid": (1, 8 * MIB, 8 * MIB, 0),
    "zeroed": (1, 4 * MIB, 4 * MIB, 0),
    "aligned": (1, 2 * MIB, 2 * MIB, 0),
    "page_aligned": (1, MIB, MIB, 0),
    "late_buffer": (1, 16 * MIB, 0, 0),
}


def allocator(name):
    """The variables that put it in glibc's place."""
    if name and not ctypes.util.find_library(name):
        pytest.skip(f"lib{name} is not installed")
    return {"LD_PRELOAD": ctypes.util.find_library(name)} if name else {}


def sites(user, columns):
    query = f"select function, {columns} from heap where owner = 'program' group by 1"
    return {name: tuple(rest) for name, *rest in user.sql(query)}


def memory(user, *options):
    return json.loads(user.perflow("memory", *options, "--format=json").stdout)


ALL = "sum(allocations), sum(allocated_bytes), sum(peak_bytes), sum(leaked_bytes)"


@pytest.mark.parametrize("name", [None, "jemalloc", "tcmalloc_minimal"])
def test_exact_is_exact(user, apps, name):
    program = apps.build("allocates_cpp", "allocates.cpp", "-std=c++17")
    user.profile(
        "sh", "-c", f"{apps.allocates} known && {program}", spec="heap=exact", env=allocator(name)
    )
    found = sites(user, ALL)
    assert {key: found[key] for key in KNOWN} == KNOWN
    assert (found["leaks"][::3], found["tidy"][:2], found["tidy"][3]) == ((3, 812), (2, 8512), 0)
    assert user.value("select max(heap_peak_bytes) from processes") == 18 * MIB + 4000
    assert user.sql("select name, calls, grown_bytes from regions") == [("tidy", 1, 0)]


@pytest.mark.skipif(os.sysconf("SC_PAGESIZE") != 4096, reason="its pages must be of 4 KiB")
def test_mappings_given_back_in_part_and_a_child(user, apps):
    user.profile(apps.allocates, "mappings", spec="heap=exact")
    query = "select process_id, function, kind, allocated_bytes, leaked_bytes from heap_sites"
    assert user.sql(f"{query} order by 1, 2") == [
        (0, "grid", "heap", 1000, 0),
        (0, "mapping", "mmap", 16 * 4096, 10 * 4096),
        (1, "forgotten", "heap", 77, 77),
    ]


def test_sampling_is_within_a_tenth_for_sites_of_128_mb(user, apps):
    user.profile(apps.allocates, "many", spec="heap")
    assert sites(user, "sum(allocations), sum(allocated_bytes), sum(leaked_bytes)") == {
        "grid": approx((4e6, 128e6, 0), rel=0.1),
        "scratch": approx((128e3, 128e6, 0), rel=0.1),
        "forgotten": approx((3200, 128e6, 128e6), rel=0.1),
    }


def test_fortran(user, apps):
    module = ROOT / "runtime/include/perflow.f90"
    program = apps.build("allocates_f", module, SOURCES / "allocates.f90")
    user.execute(program)
    user.profile(program, spec="heap=exact")
    assert sites(user, ALL)["fields_"] == (2, 12_000, 12_000, 4000)
    assert user.row("select name, calls from regions") == ("fields", 1)


def test_a_killed_job_shows_what_leaked_in_which_region(user, apps):
    user.profile(apps.allocates, "events", "killed", spec="heap", code=137)
    query = "select name, calls, self_grown_bytes / calls from regions order by name"
    assert user.sql(query) == [
        ("event", 40, 0),
        ("fit", 40, 0),
        ("run", 1, 0),
        ("tracking", 40, 1e5),
    ]
    found = memory(user)
    (growing,) = found["growing"]
    assert (growing["function"], growing["leaked_bytes"]) == ("forgotten", 4_000_000)
    assert growing["line"] == line_of("allocates.c", "the leaking line")
    assert [site["function"] for site in found["at_peak"]] == ["steady", "forgotten", "scratch"]
    assert [site["function"] for site in found["churn"]] == ["scratch"]
    assert found["timeline"][0]["heap"] < found["timeline"][-1]["heap"]

    (changed,) = memory(user, "--snapshot", "set up", "--snapshot", 2)
    assert (changed["function"], changed["before_bytes"], changed["bytes"]) == ("forgotten", 0, 4e6)
    assert "It has set up, done" in user.perflow("memory", "--snapshot=x", code=2).stderr
    tree = json.loads(user.perflow("regions", "--format=json").stdout)
    assert [(len(r["path"]), r["path"][-1]) for r in tree[:3]] == [
        (1, "run"),
        (2, "event"),
        (3, "fit"),
    ]
    assert tree[0]["sum_s"] >= tree[1]["sum_s"] >= tree[2]["sum_s"] >= 0.39
    assert re.search(r"\+97.7 KiB +tracking", user.perflow("regions").stdout)
    page = user.perflow("report", "--html", "-").stdout
    for text in (user.perflow("memory").stdout, page):
        assert re.search(r"What keeps growing.*?forgotten \(allocates.c", text, re.DOTALL)


@pytest.mark.parametrize("flags", [("-no-pie", "-std=c99"), ("-static",)])
def test_markers_need_no_linking_and_no_perflow(user, apps, flags):
    source = user.folder / "marked.c"
    source.write_text("""#include "perflow.h"
        int main(void) {
            errno = 0; perflow_region_begin("a"); perflow_region_end("a"); return errno;
        }""")
    command = need("gcc"), "-Wall", "-Wextra", "-pedantic", "-Werror", *flags, source
    user.execute(*command, "-I", user.perflow("path", "include").stdout.strip())
    user.execute("./a.out")
    user.profile("./a.out")
    assert user.sql("select name, calls, grown_bytes from regions") == [("a", 1, None)] * (
        len(flags) - 1
    )


def test_python_s_markers_count_recursion_once(user):
    (user.folder / "marked.py").write_text("""import perflow, time
kept = []
@perflow.region("é")
def descend(depth):
    kept.append(bytearray(10**6))
    descend(depth - 1) if depth else time.sleep(0.1)
descend(2)
perflow.snapshot("end")
""")
    user.execute(sys.executable, "marked.py")
    user.profile(sys.executable, "marked.py", spec="heap=exact")
    query = "select name, calls, grown_bytes / 1e6, total_wall_s / self_wall_s from regions"
    assert user.row(query) == ("é", 3, timed(3, abs=0.05), approx(1))
    assert user.sql("select distinct name from heap_snapshots") == [("end",)]


def test_snapshots_from_outside(user, apps):
    command = "perflow", "run", "-e", "heap", "--", apps.allocates, "on_demand", "a", "b", "c", "d"
    with user.start(*command) as process:
        for ready, name in ("ab", "cd"):
            wait_until((user.folder / ready).exists)
            user.perflow("snapshot", "--name", name)
            (user.folder / name).touch()
        process.communicate()
    changed = memory(user, "--snapshot=b", "--snapshot=d")[0]
    assert (changed["function"], changed["before_bytes"], changed["bytes"]) == (
        "forgotten",
        MIB,
        2 * MIB,
    )


def test_rare_allocators_and_a_library_that_binds_straight_to_libc(user, apps):
    compile_app("hidden_calls.c", user.folder / "plugin.so", "-shared", "-fPIC", "-DPLUGIN")
    user.profile(apps.hidden_calls, "heap", spec="heap")
    query = """select function, sum(leaked_bytes) / 1048576 from heap
        where allocated_bytes >= 1048576 group by 1 order by 1"""
    assert user.sql(query) == [
        ("by_mprotect", 4),
        ("by_pvalloc", 2),
        ("hand_over", 0),
        ("take_over", 3),
    ]
