"""A delay that is planted in one rank is found, and blamed on that rank and function."""

import pytest
from pytest import approx

from harness.mpi import build, mpirun
from harness.steal import timed
from harness.user import needs_two_cpus

pytestmark = [needs_two_cpus, pytest.mark.undisturbed]
CAUSES = """select culprit, list_filter(frames, lambda name: name like 'planted_%')[1], sum(wall_s)
    from wait_causes group by all order by 3 desc limit 1"""


@pytest.mark.parametrize(
    ("mpi", "way", "call", "kind"),
    [
        ("openmpi", "work", "MPI_Recv", "late_sender"),
        ("mpich", "work", "MPI_Wait", "late_sender"),
        ("openmpi", "sleep", "MPI_Test", "late_sender"),
        ("mpich", "sleep", "MPI_Ssend", "late_receiver"),
        ("openmpi", "work", "MPI_Allreduce", "collective"),
        ("mpich", "sleep", "MPI_Allreduce", "collective"),
    ],
)
def test_a_planted_delay(user, apps, mpi, way, call, kind):
    program = build(apps, mpi, "troubles.c")
    result = user.profile(*mpirun(mpi, 2), program, "late", 1, way, call, spec="waits")
    planted_s = timed(float(result.stdout), rel=0.1)
    query = "select rank, call, kind, culprit, wall_s from waits order by wall_s desc limit 1"
    assert user.row(query) == (0, call, kind, 1, planted_s)
    assert user.row(CAUSES) == (1, f"planted_{way}", planted_s)
    assert f"planted_{way}" in user.perflow("mpi", "--waits").stdout
    query = "select (select sum(wall_s) from waits), sum(wall_s) from wait_causes"
    waited_s, explained_s = user.row(query)
    assert explained_s == approx(waited_s)


def test_a_rank_that_only_passes_a_delay_on_is_not_blamed(user, apps):
    program = build(apps, "openmpi", "troubles.c")
    planted_s = float(user.profile(*mpirun("openmpi", 3), program, "chain", 1, spec="waits").stdout)
    query = "select rank, peer, culprit, wall_s from waits where wall_s > 0.3 order by rank"
    assert user.sql(query) == [
        (0, 1, 2, timed(planted_s, rel=0.1)),
        (1, 2, 2, timed(planted_s, rel=0.1)),
    ]
    assert user.row(CAUSES) == (2, "planted_sleep", timed(2 * planted_s, rel=0.1))


def test_without_the_option_the_command_says_how_to_get_them(user, apps):
    user.profile(*mpirun("openmpi", 2), build(apps, "openmpi", "troubles.c"), "chain", 0)
    result = user.perflow("mpi", "--waits", code=None)
    assert "--perflow=waits" in result.stdout + result.stderr
