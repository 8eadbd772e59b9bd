"""Each finding has a program that triggers it, and a healthy twin. Slurm's are in ../cluster."""

import os

import pytest
from pytest import approx

from harness.mpi import build, mpirun
from harness.nodefiles import rewrite
from harness.steal import timed, timing
from harness.user import needs_two_cpus

pytestmark = [needs_two_cpus, pytest.mark.undisturbed]
CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture
def troubles(apps):
    return *mpirun("openmpi", 2), build(apps, "openmpi", "troubles.c")


def test_imbalance_names_the_rank_and_the_function(user, troubles):
    planted_s = float(user.profile(*troubles, "uneven", 0.8).stdout)
    finding = user.findings()["imbalance"]
    assert (finding.ranks, finding.function) == ([1], "planted_work")
    assert finding.cost_s == timed(planted_s / 2, rel=0.25)
    query = "select load_balance, communication_efficiency, parallel_efficiency from verdicts"
    balance, communication, parallel = user.row(query)
    assert balance == timed(0.75, abs=0.06)
    with timing():
        assert communication > 0.85
    assert parallel == approx(balance * communication)
    user.assert_parts_add_up()
    first_screen = user.perflow("report").stdout.splitlines()[:24]
    assert any("rank 1 spent" in line and "planted_work" in line for line in first_screen)


def test_a_healthy_run_has_none(user, troubles):
    user.profile(*troubles, "uneven", 0, spec="waits,io")
    with timing():
        assert user.findings() == {}
        assert user.value("select parallel_efficiency from verdicts") > 0.85


def test_an_imbalance_that_moves_is_seen_in_the_waits(user, troubles):
    user.profile(*troubles, "by_turns", 1, spec="waits")
    assert user.findings()["waiting"].function == "planted_work"


def test_tiny_messages(user, troubles):
    user.profile(*troubles, "pieces", 8)
    assert user.findings()["tiny_messages"].function == "MPI_Sendrecv"
    user.profile(*troubles, "pieces", 65536)
    with timing():
        assert "tiny_messages" not in user.findings()


def test_tiny_io(user, apps):
    user.profile(apps.files, "pieces", 2, spec="io")
    assert "pieces.dat" in user.findings()["tiny_io"].message
    user.assert_parts_add_up()
    user.profile(apps.files, "pieces", 1 << 20, spec="io")
    with timing():
        assert user.findings() == {}


def test_oversubscription(user, apps):
    user.profile(apps.crowd, 3 * len(CPUS), 0.3)
    with timing():
        assert list(user.findings()) == ["oversubscription"]
    user.assert_parts_add_up()
    user.profile(apps.crowd, 2, 0.8)
    with timing():
        assert user.findings() == {}


def test_bad_binding(user, apps):
    user.profile("taskset", "-c", CPUS[0], apps.crowd, 2, 0.4)
    with timing():
        assert list(user.findings()) == ["bad_binding"]


def test_another_process_on_the_cores(user, apps):
    pinned = "taskset", "-c", CPUS[0], apps.crowd, 1
    with user.start(*pinned, 100) as intruder:
        try:
            user.profile(*pinned, 0.5)
        finally:
            intruder.kill()
    with timing():
        assert list(user.findings()) == ["interference"]
    query = "select waiting_for_cpu_s / compute_s from verdicts"
    assert user.value(query) == timed(1, abs=0.3)
    user.profile(*pinned, 0.5)
    with timing():
        assert user.findings() == {}


def test_a_sleeping_program_is_blocked(user):
    user.profile("sleep", 0.5)
    with timing():
        assert user.value("select blocked_s / elapsed_s from verdicts") > 0.9
        assert user.findings() == {}


@pytest.mark.parametrize(
    ("ipc", "misses_per_1000", "kinds"),
    [(2.0, 1, []), (0.3, 1, ["low_ipc"]), (0.4, 120, ["cache_misses"])],
)
def test_stalls_from_counts_written_into_a_real_run(user, apps, ipc, misses_per_1000, kinds):
    """No program can be relied on to stall, or the machine to have a PMU."""
    user.profile(apps.crowd, 1, 0.5, spec="cycles,instructions,l1dcm")
    per_us = {"cycles": 2000, "instructions": 2000 * ipc, "l1dcm": 2 * ipc * misses_per_1000}

    def count(table, rows):
        for row in rows:
            if table == "sample":
                for i, rate in enumerate(per_us.values()):
                    row[f"count_{i}"] = int(row["weight_us"] * rate)
            elif table == "counter":
                row.update(value=int(500_000 * per_us[row["event"]]), status="counted")

    (path,) = user.store.glob("*/nodes/*/*.parquet")
    rewrite(path, count)
    findings = user.findings()
    with timing():
        assert list(findings) == kinds
    assert all(finding.function == "work" for finding in findings.values())
