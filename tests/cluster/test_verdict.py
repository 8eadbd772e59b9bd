"""Slurm's allocation and limit reach the findings. ../troubles has the rest, off the clock."""

import pytest

from harness.mpi import build
from harness.steal import timed
from harness.user import needs_two_cpus

pytestmark = [needs_two_cpus, pytest.mark.undisturbed]


def test_idle_cores(cluster, apps):
    cluster.srun("-c2", "--perflow", apps.crowd, 1, 0.8)
    assert cluster.findings()["idle_cores"].message == "1 of 2 allocated cores were idle."
    assert cluster.value("select unused_cores from verdicts") == timed(0.5, abs=0.1)


def test_copies_of_a_one_rank_job(cluster, apps):
    command = "-n2", "--perflow", build(apps, "mpich", "troubles.c"), "uneven", 0
    cluster.srun("--mpi=none", *command)
    finding = cluster.findings()["copies"]
    assert (finding.ranks, "--mpi=pmi2" in finding.next_step) == ([0, 1], True)


def test_memory_near_the_limit(cluster, apps):
    cluster.srun("--mem=200M", "--perflow", apps.crowd, 1, 0.1, 185)
    assert cluster.findings()["memory"].ranks == [0]


def test_a_wait_between_nodes(cluster, apps):
    troubles = build(apps, "openmpi", "troubles.c")
    result = cluster.srun("-N2", "--perflow=waits", troubles, "late", 1, "work", "MPI_Recv")
    query = "select rank, kind, culprit, wall_s from waits order by wall_s desc limit 1"
    assert cluster.row(query) == (0, "late_sender", 1, timed(float(result.stdout), rel=0.1))
