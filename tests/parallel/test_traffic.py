"""Programs whose traffic is known match to the byte."""

import subprocess
from collections import Counter

import pytest

from harness.apps import SOURCES, need
from harness.mpi import build, mpirun, on_each_mpi, on_every_mpi
from perflow.resources import runtime_library

NONE = -100  # as in ledger.h


def ledger(user):
    calls, sizes = Counter(), Counter()
    for path in user.folder.glob("expected.*"):
        for line in path.read_text().splitlines():
            rank, call, peer, tag, count, size = line.split()
            calls[int(rank), call, int(peer), int(tag)] += int(count)
            sizes[int(rank), call, int(peer), int(tag)] += int(size)
    return {key: (calls[key], sizes[key]) for key in calls}


def assert_matches_ledger(user):
    expected = ledger(user)
    assert expected
    rows = user.sql(f"""
        select rank, call, coalesce(peer, {NONE}), coalesce(mpi_tag, {NONE}), calls,
            coalesce(bytes, 0)
        from mpi where calls > 0 or bytes > 0""")
    named = {call for _, call, _, _ in expected}
    assert {row[:4]: row[4:] for row in rows if row[1] in named or row[5]} == expected


@on_every_mpi
@pytest.mark.parametrize("spec", ["", "waits"])
def test_point_to_point(user, apps, mpi, spec):
    user.profile(*mpirun(mpi, 4), build(apps, mpi, "point.c"), "everything", spec=spec)
    assert_matches_ledger(user)
    user.assert_all_sent_was_received()
    family = "MPI ABI" if "+abi" in mpi else "Open MPI" if "openmpi" in mpi else "MPICH"
    assert user.value("select mpi_library from runs") == family


@on_every_mpi
def test_collective_one_sided_and_file(user, apps, mpi):
    user.profile(*mpirun(mpi, 4), build(apps, mpi, "collective.c"), spec="waits")
    assert_matches_ledger(user)


@on_every_mpi
def test_threads_that_all_call_mpi(user, apps, mpi):
    user.profile(*mpirun(mpi, 1), build(apps, mpi, "point.c"), "threads")
    assert_matches_ledger(user)


def assert_is_the_ring(user):
    """Three ranks each send 3 messages of 5 doubles to the next, then gather 2 from each."""
    query = "select rank, call, peer, mpi_tag, calls, bytes from mpi where bytes > 0 order by all"
    assert user.sql(query) == [
        row
        for rank in range(3)
        for row in [
            (rank, "MPI_Allgather", None, None, 1, 16),
            (rank, "MPI_Irecv", (rank - 1) % 3, 7, 3, 120),
            (rank, "MPI_Isend", (rank + 1) % 3, 7, 3, 120),
        ]
    ]
    assert user.value("select sum(calls) from mpi where call = 'MPI_Waitall'") == 9


@on_each_mpi
@pytest.mark.parametrize(
    "program",
    ["ring.cpp", "ring.F90 -DMPIF -fallow-argument-mismatch", "ring.F90 -DUSE_MPI", "ring.F90"],
)
def test_each_language(user, apps, mpi, program):
    user.profile(*mpirun(mpi, 3), build(apps, mpi, *program.split()))
    assert_is_the_ring(user)


def test_mpi4py(user):
    python = need("/usr/bin/python3")
    if subprocess.run([python, "-c", "import mpi4py"], check=False).returncode:
        pytest.skip("python3-mpi4py is not installed")
    user.profile(*mpirun("openmpi", 3), python, SOURCES / "mpi/ring.py")
    assert_is_the_ring(user)


@on_each_mpi
@pytest.mark.parametrize("order", ["{tool}:$LD_PRELOAD", "$LD_PRELOAD:{tool}"])
def test_beside_another_pmpi_tool(user, apps, mpi, order):
    tool = build(apps, mpi, "tool.c", "-shared", "-fPIC")
    script = f'LD_PRELOAD={order.format(tool=tool)} exec "$0"'
    result = user.profile(*mpirun(mpi, 3), "sh", "-c", script, build(apps, mpi, "ring.cpp"))
    assert result.stdout == "the tool saw 3 sends\n" * 3
    assert_is_the_ring(user)


def test_millions_of_tags_keep_memory_bounded_and_totals_exact(user, apps):
    program = build(apps, "openmpi", "point.c")
    for tags in (10_000, 3_000_000):
        user.profile(program, "tags", tags)
    few, many = user.sql("""
        select sum(calls), sum(bytes), count(*), any_value(max_rss_bytes)
        from mpi join ranks using (run_id, rank) where call = 'MPI_Sendrecv'
        group by run_id order by 1""")
    assert many[:3] == (3_000_000, 2 * 3 * 3_000_000, few[2])
    assert many[3] < few[3] + (2 << 20)


def test_an_unknown_mpi_has_counts_and_times_and_says_that_bytes_are_missing(user, apps):
    library = apps.build("libstranger.so", "mpi/stranger.c", "-shared", "-fPIC")
    user.profile(apps.build("stranger", "mpi/stranger.c", "-DPROGRAM", library))
    calls, size, wall_s = user.row("select calls, bytes, wall_s from mpi where call = 'MPI_Send'")
    assert (calls, size) == (5, None)
    assert wall_s >= 0.099
    for command in ("mpi", "report"):
        assert "Bytes, peers and waits are missing" in user.perflow(command).stdout


def test_a_program_without_mpi_does_not_find_ours(user, apps):
    program = apps.build("optional", "mpi/optional.c")
    user.execute(program, env={"LD_PRELOAD": runtime_library()})
    user.profile(program)


def test_nompi_records_no_calls(user, apps):
    user.profile(*mpirun("openmpi", 3), build(apps, "openmpi", "ring.cpp"), spec="nompi")
    assert user.row("select (select count(*) from mpi), ranks from runs") == (0, 3)
    assert "nompi" in user.perflow("mpi", code=1).stderr


@on_each_mpi
@pytest.mark.parametrize("spec", ["nompi", ""])
def test_only_under_nompi_are_calls_bound_straight_to_the_library(user, apps, mpi, spec):
    program = build(apps, mpi, "bound.c", "-D_GNU_SOURCE", "-fPIE", "-pie")
    files = user.profile(*mpirun(mpi, 1), program, spec=spec).stdout.split()
    assert len(files) == 4
    assert all(("/libmpi" if spec else "/libperflow") in file for file in files)


@pytest.mark.parametrize("prefix", [(), ("unshare", "--time", "--monotonic=1000", "--fork")])
def test_a_sleep_in_a_tight_run_of_polls_is_not_mpi_s(user, apps, prefix):
    """In a time namespace, the coarse clock is not in the page where it otherwise is."""
    if prefix and subprocess.run([*prefix, "true"], check=False, capture_output=True).returncode:
        pytest.skip("this machine allows no time namespace")
    user.profile(*prefix, *mpirun("openmpi", 1), build(apps, "openmpi", "tight_polls.c"))
    calls, wall_s = user.row("select sum(calls), sum(wall_s) from mpi where call = 'MPI_Iprobe'")
    assert calls == 3 * 100500
    # On a busy machine the polls yield, and then wait for a CPU.
    assert 0 < wall_s < 0.6 + user.value("select waiting_for_cpu_s from ranks")


def test_a_full_record_of_waits_is_told_and_leaves_the_totals_exact(user, apps):
    program = build(apps, "openmpi", "troubles.c")
    small = {"PERFLOW_SPOOL_KB": 1024}
    user.profile(*mpirun("openmpi", 2), program, "pieces", 128, spec="waits", env=small)
    assert user.sql("select messages, bytes from messages") == [(1 << 16, 1 << 23)] * 2
    user.assert_all_sent_was_received()
    assert "Waits are estimated from windows" in user.perflow("report").stdout
