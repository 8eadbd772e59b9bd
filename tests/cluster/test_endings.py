"""Jobs that do not end well are the ones that people ask about."""

import signal

import pytest

from harness.steal import timed
from harness.user import wait_until


def assert_sampled_to_the_end(cluster):
    last_s = cluster.value("select max(time_s + width_s) from timeline where function = 'late'")
    assert last_s > cluster.value("select elapsed_s from runs where app = 'lives'") - 1
    query = "select sum(cpu_s) from stacks where frames[-1] = 'early' group by rank"
    assert cluster.sql(query) == [(timed(0.4, rel=0.15),)] * 2


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_a_crash(cluster, apps, number):
    cluster.srun(
        "-N2", "--mpi=none", "--perflow", apps.lives, "dies", int(number), code=128 + number
    )
    assert cluster.row("select state, signal, clean_exit, nodes_reported from runs") == (
        "FAILED",
        number,
        False,
        2,
    )
    assert_sampled_to_the_end(cluster)


def test_an_exit_code(cluster):
    cluster.srun("-n2", "--perflow", "sh", "-c", "exit $((SLURM_PROCID * 5))", code=5)
    assert cluster.row("select state, exit_code, clean_exit from runs") == ("FAILED", 5, True)


def start_working(cluster, apps):
    job = cluster.submit(f"srun {apps.lives} dies", "-N2", "--perflow")
    wait_until(lambda: cluster.output_of(job).count("working") == 2)
    return job


def test_scancel(cluster, apps):
    job = start_working(cluster, apps)
    cluster.execute("scancel", job)
    cluster.wait_for(job)
    assert cluster.sql("select step_id, state, clean_exit from runs order by 1") == [
        ("0", "CANCELLED", False),
        ("batch", "CANCELLED", False),
    ]
    assert cluster.value("select state from jobs") == "CANCELLED"
    assert_sampled_to_the_end(cluster)


def test_a_requeued_job_s_first_attempt(cluster, apps):
    job = start_working(cluster, apps)
    cluster.execute("scontrol", "requeuehold", job)
    wait_until(lambda: len(cluster.node_files()) == 3)
    cluster.execute("scancel", job)
    assert cluster.sql("select restart, state from runs") == [(0, "REQUEUED")] * 2


def test_scancel_of_an_srun_keeps_its_exit_code(cluster, apps):
    with cluster.start("srun", "-N2", "--perflow", apps.lives, "dies") as process:
        assert [process.stdout.readline() for _ in range(2)] == ["working\n"] * 2
        cluster.execute("scancel", "--partition=main")
        process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM
    assert cluster.row("select state, clean_exit, nodes_reported from runs") == (
        "CANCELLED",
        False,
        2,
    )


def test_the_time_limit(cluster, apps):
    job = start_working(cluster, apps)
    # Slurm's shortest limit is a minute, and it looks at limits every half minute.
    cluster.execute("scontrol", "update", f"JobId={job}", "EndTime=now+2seconds")
    cluster.wait_for(job, timeout=150)
    assert cluster.sql("select distinct state, clean_exit from runs") == [("TIMEOUT", False)]
    assert_sampled_to_the_end(cluster)
