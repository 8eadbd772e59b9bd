"""Regions, on GCC's runtime, on LLVM's, and with GCC's code on LLVM's."""

import glob
import os
import sys
from pathlib import Path

import pytest
from pytest import approx

from harness.apps import line_of
from harness.steal import timed, timing
from harness.user import needs_two_cpus

pytestmark = needs_two_cpus
RUNTIMES = "libgomp", "libomp", "gcc-on-libomp"
on_each_runtime = pytest.mark.parametrize("regions", RUNTIMES[:2], indirect=True)
in_each_way = pytest.mark.parametrize("regions", RUNTIMES, indirect=True)


@pytest.fixture
def regions(request, apps):
    if request.param == "libgomp":
        return apps.build("regions", "regions.c", "-fopenmp")
    libraries = glob.glob("/usr/lib/llvm-19/lib/libomp.so")
    if not libraries:
        pytest.skip("libomp-19-dev is not installed")
    if request.param == "libomp":
        flags = "-fopenmp", "-fno-optimize-sibling-calls"
        return apps.build("regions_clang", "regions.c", *flags, compiler="clang-19")
    return apps.build("regions_mixed", "regions.c", "-fopenmp", "-Wl,--as-needed", *libraries)


@pytest.mark.undisturbed
@in_each_way
def test_an_uneven_region_has_its_waits_and_a_finding(user, regions):
    user.profile(regions, "shares", 0.25, env={"OMP_WAIT_POLICY": "active"})
    function, line, calls, threads, wall_s, work_s, barrier_s, imbalance_s = user.row("""
        select function, line, calls, threads, wall_s, work_s, barrier_s, imbalance_s
        from parallel_regions""")
    assert function.startswith("shares")
    assert (line, calls, threads) == (line_of("regions.c", "step < 8") + 1, 8, 2)
    assert work_s + barrier_s == approx(2 * wall_s)
    assert barrier_s / wall_s == timed(0.75, abs=0.1)
    assert imbalance_s / wall_s == timed(0.375, abs=0.06)
    with timing():  # threads that waited for a CPU have another finding
        assert "thread_imbalance" in user.findings()
    assert user.findings()["thread_imbalance"].function == function
    # The waiting thread spun all along, and none of that is work.
    seconds = dict(user.sql("select category, sum(cpu_s) from stacks group by 1"))
    assert seconds["compute"] == timed(1.0, abs=0.08)
    assert user.value("select load_balance from verdicts") == timed(0.625, abs=0.06)
    user.assert_parts_add_up()


@pytest.mark.undisturbed
@on_each_runtime
def test_an_even_region_has_no_finding(user, regions):
    user.profile(regions, "shares", 1)
    with timing():
        assert "thread_imbalance" not in user.findings()
        assert user.value("select load_balance from verdicts") > 0.9


@pytest.mark.undisturbed
@on_each_runtime
def test_waiting_for_a_critical_section_is_not_work(user, regions):
    user.profile(regions, "critical")
    query = "select work_s / wall_s, lock_s / wall_s, barrier_s / wall_s from parallel_regions"
    assert user.row(query) == tuple(timed(share, abs=0.12) for share in (1, 0.5, 0.5))


@pytest.mark.undisturbed
@on_each_runtime
def test_tasks_that_run_inside_a_barrier_are_work(user, regions):
    user.profile(regions, "tasks")
    assert user.value("select work_s / wall_s from parallel_regions") == timed(2, abs=0.15)
    assert user.value("select sum(cpu_s) from stacks where category = 'compute'") == timed(
        1, abs=0.08
    )


@in_each_way
def test_each_construct_keeps_its_result(user, regions):
    assert user.profile(regions, "constructs").stdout == "8050 2 1234 210\n"
    assert user.sql("select threads, calls from parallel_regions order by all") == [
        (1, 2), (2, 1), (2, 1), (2, 1),
    ]  # fmt: skip


BLAS_THEN_PYTHON = """
import time, numpy
matrix = numpy.ones((200, 200))
for _ in range(25):
    matrix @ matrix
    until = time.thread_time() + 0.03
    while time.thread_time() < until:
        sum(range(1000))
"""


@pytest.mark.undisturbed
def test_idle_openblas_threads_are_spinning(user):
    threads = {"OPENBLAS_NUM_THREADS": min(2, len(os.sched_getaffinity(0)))}
    user.profile(sys.executable, "-c", BLAS_THEN_PYTHON, env=threads)
    query = "select category, sum(cpu_s) from stacks where thread > 0 group by 1"
    seconds = dict(user.sql(query))
    helper_s = user.value("select sum(user_s + system_s) from threads where thread > 0")
    with timing():
        assert helper_s > 0.3
        assert seconds.get("compute", 0) < 0.15 * helper_s
    spin_s, system_s = user.row("select spin_s, system_s from verdicts")
    with timing():
        assert spin_s > system_s
    user.assert_parts_add_up()


def test_each_library_reaches_its_own_copy_of_libgomp(user, apps):
    original = user.execute("gcc", "-print-file-name=libgomp.so.1").stdout.strip()
    copy = user.folder / "libgomq.so.1"
    copy.write_bytes(Path(original).read_bytes().replace(b"libgomp.so.1\0", b"libgomq.so.1\0"))
    flags = "private_team.c", "-shared", "-fPIC", "-fopenmp"
    first = apps.build("libteam.so", *flags)
    second = apps.build("libteam_renamed.so", *flags, "-Wl,--as-needed,-rpath,.", copy)
    script = "import ctypes, sys; print(*(ctypes.CDLL(p).members() for p in sys.argv[1:]))"
    assert user.profile(sys.executable, "-c", script, first, second, first).stdout == "7 7 7\n"
    assert user.sql("select module, calls from parallel_regions order by 1") == [
        ("libteam.so", 2),
        ("libteam_renamed.so", 1),
    ]
    assert user.value("select count(*) from modules where module like 'libgom_.so'") == 2
