"""A delay that is planted in one rank is found, and blamed on that rank and function."""

import pytest
from pytest import approx

from harness.mpi import build, mpirun
from harness.steal import timed
from harness.user import needs_two_cpus
from perflow.process.waits import events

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


@pytest.mark.parametrize("limit", ["the spool's", "the analysis's", "both"])
def test_windows_cover_the_whole_of_a_run_with_more_calls_than_fit(user, apps, monkeypatch, limit):
    small_spool = {} if limit == "the analysis's" else {"PERFLOW_SPOOL_KB": 2048}
    if limit != "the spool's":
        monkeypatch.setattr(events, "MOST_EVENTS", 20_000)
    command = *mpirun("openmpi", 2), "env", *(f"{k}={v}" for k, v in small_spool.items())
    said = user.profile(
        *command, build(apps, "openmpi", "troubles.c"), "phases", 15_000, spec="waits"
    )
    planted_s = dict(line.split() for line in said.stdout.splitlines())
    query = (
        "select culprit, kind, sum(wall_s) as s from waits group by all having s > 0.2 order by all"
    )
    assert user.sql(query) == [
        (0, "late_sender", timed(float(planted_s["0"]), rel=0.25)),
        (1, "collective", timed(0.7, rel=0.25)),
        (1, "late_sender", timed(float(planted_s["1"]), rel=0.25)),
    ]
    assert user.row("select waits_until_s, waits_recorded_share < 0.5 from runs") == (None, True)
    assert "windows spread over the whole run" in " ".join(user.perflow("report").stdout.split())


def test_without_the_option_the_command_says_how_to_get_them(user, apps):
    user.profile(*mpirun("openmpi", 2), build(apps, "openmpi", "troubles.c"), "chain", 0)
    result = user.perflow("mpi", "--waits", code=None)
    assert "--perflow=waits" in result.stdout + result.stderr
