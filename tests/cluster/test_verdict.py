"""The findings that need an allocation or several nodes, and waits between nodes."""

import pytest

from harness.mpi import build
from harness.nodefiles import rewrite
from harness.steal import timed, timing
from harness.user import needs_two_cpus

pytestmark = [needs_two_cpus, pytest.mark.undisturbed]


@pytest.fixture
def troubles(apps):
    return build(apps, "openmpi", "troubles.c")


def test_idle_cores(cluster, apps):
    cluster.srun("-c2", "--perflow", apps.crowd, 1, 0.8)
    assert cluster.findings()["idle_cores"].message == "1 of 2 allocated cores were idle."
    assert cluster.value("select unused_cores from verdicts") == timed(0.5, abs=0.1)
    cluster.srun("-c2", "--perflow", apps.crowd, 2, 0.8)
    with timing():
        assert cluster.findings() == {}


def test_copies_of_a_one_rank_job(cluster, apps):
    command = "-n2", "--perflow", build(apps, "mpich", "troubles.c"), "uneven", 0
    cluster.srun("--mpi=none", *command)
    finding = cluster.findings()["copies"]
    assert (finding.ranks, "--mpi=pmi2" in finding.next_step) == ([0, 1], True)
    cluster.srun("--mpi=pmi2", *command)
    assert "copies" not in cluster.findings()


def test_memory_near_the_limit(cluster, apps):
    cluster.srun("--mem=200M", "--perflow", apps.crowd, 1, 0.1, 185)
    assert cluster.findings()["memory"].ranks == [0]
    cluster.srun("--mem=200M", "--perflow", apps.crowd, 1, 0.1, 100)
    assert "memory" not in cluster.findings()


def test_a_slow_node_is_told_from_more_work_in_one_function(cluster, troubles):
    cluster.srun("-N2", "--perflow", troubles, "slow_node", 0.8)
    findings = cluster.findings()
    with timing():
        assert "imbalance" not in findings
    host = cluster.value("select host from ranks where rank = 1")
    assert f"--exclude={host}" in findings["slow_node"].next_step
    listed = cluster.perflow("sql", "--name", "slow-nodes", "--format=csv").stdout.splitlines()
    assert [line.partition(",")[0] for line in listed[1:]] == [host]
    cluster.srun("-N2", "--perflow", troubles, "uneven", 0.8)
    with timing():
        assert {"imbalance", "slow_node"} & cluster.findings().keys() == {"imbalance"}
    cluster.srun("-N2", "--perflow", troubles, "slow_node", 0)
    with timing():
        assert not {"imbalance", "slow_node"} & cluster.findings().keys()


def moved(rows, offset_ns):
    """As a node whose clock is that far ahead would have written them."""
    instants = "started_ns", "ended_ns", "posted_ns", "began_ns"
    for row in rows:
        row.update({name: row[name] + offset_ns for name in instants if row.get(name)})
        if row.get("time_us"):
            row["time_us"] += offset_ns // 1000


@pytest.mark.parametrize("offset_s", [-0.06, 30])
def test_waits_are_corrected_for_a_wrong_clock(cluster, troubles, offset_s):
    result = cluster.srun("-N2", "--perflow=waits", troubles, "late", 1, "work", "MPI_Recv")
    rewrite(cluster.node_files()[1], lambda _, rows: moved(rows, int(offset_s * 1e9)))
    planted_s = timed(float(result.stdout), rel=0.1)
    assert cluster.sql("select clock_offset_s from hosts order by host") == [
        (0,),
        (timed(offset_s, abs=0.005),),
    ]
    query = "select rank, kind, culprit, wall_s from waits order by wall_s desc limit 1"
    assert cluster.row(query) == (0, "late_sender", 1, planted_s)
    query = "select sum(wall_s) from wait_causes where list_contains(frames, 'planted_work')"
    assert cluster.value(query) == planted_s
    assert cluster.value("select elapsed_s from runs") < planted_s.expected + 5
