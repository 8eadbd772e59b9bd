"""`perflow live` on a job that hangs, and what is stored when it is cancelled."""

import json

import pytest

from harness.mpi import build
from harness.user import wait_until


def hung(cluster, apps, way):
    program = build(apps, "openmpi", "troubles.c")
    job = cluster.submit(f"srun --perflow {program} hang {way}", "-N2", "-n3")
    wait_until(lambda: cluster.output_of(job).count("started") == 3)

    def look():
        (run,) = json.loads(cluster.perflow("live", job, "--format=json").stdout)["runs"]
        return run if run["hang"] else None

    return job, wait_until(look)


def test_the_rank_that_waits_for_something_else_is_pointed_out(cluster, apps):
    job, run = hung(cluster, apps, "receive")
    assert [(rank["call"], rank["peer"], rank["tag"]) for rank in run["ranks"]] == [
        ("MPI_Barrier", None, None),
        ("MPI_Recv", 0, 77),
        ("MPI_Barrier", None, None),
    ]
    assert len({rank["host"] for rank in run["ranks"]}) == 2
    assert (run["hang"]["waiting"], run["hang"]["different"]) == ([0, 2], [1])
    assert "MPI_Recv" in cluster.perflow("live", job).stdout

    cluster.execute("scancel", job)
    cluster.wait_for(job)
    query = "select rank, call from mpi_operations where unfinished > 0 and wall_s > 2 order by 1"
    assert cluster.sql(query) == [(0, "MPI_Barrier"), (1, "MPI_Recv"), (2, "MPI_Barrier")]
    # The start-up is useful time, and how long it takes depends on the host. The hang is not.
    overlaps = cluster.sql("""
        select useful_s + wall_s - elapsed_s
        from rank_verdicts join mpi_operations using (run_id, rank) join verdicts using (run_id)
        where unfinished > 0 and wall_s > 2""")
    assert len(overlaps) == 3
    assert max(overlaps) < (0.5,)


def test_the_rank_that_never_arrives_is_pointed_out_with_its_function(cluster, apps):
    _, run = hung(cluster, apps, "work")
    assert run["hang"]["different"] == [1]
    assert (run["ranks"][1]["call"], run["ranks"][1]["function"]) == (None, "planted_work")
    assert any(s["frames"][-1] == "planted_work" and s["ranks"] == [1] for s in run["stacks"])


@pytest.mark.parametrize("job", ["999999", "1; true", "--all"])
def test_a_job_that_is_not_running_is_an_error(cluster, job):
    result = cluster.perflow("live", "--", job, code=None)
    assert result.returncode != 0
    assert job in result.stderr


def test_a_job_without_perflow_says_so(cluster):
    job = cluster.submit("echo started; sleep 100")
    wait_until(lambda: cluster.output_of(job))
    assert "--perflow" in cluster.perflow("live", job, code=1).stderr
