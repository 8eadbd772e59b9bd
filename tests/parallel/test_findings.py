"""A live run of each source gives its finding. ../troubles has every finding, off the clock."""

import os

import pytest
from pytest import approx

from harness.mpi import build, mpirun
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


def test_tiny_io(user, apps):
    user.profile(apps.files, "pieces", 2, spec="io")
    assert "pieces.dat" in user.findings()["tiny_io"].message
    user.assert_parts_add_up()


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
