"""A batch job reads as its user thinks of it."""

import json

import pytest
from pytest import approx

from harness.apps import need
from harness.mpi import build
from harness.steal import timed


def listed(cluster, *arguments):
    runs = json.loads(cluster.perflow("list", "--format", "json", *arguments).stdout)
    return [(run["step_id"], run["app"]) for run in reversed(runs)]


def test_a_script_s_steps_are_its_runs(cluster, apps):
    job = cluster.sbatch(f"""#SBATCH -N2 --perflow=tag=outer
        srun {apps.split} 0.3
        sleep 1
        srun -n1 -N1 --perflow=tag=inner {apps.frames} recursion 3
        srun -n1 -N1 --perflow=off sh -c 'printf %s $LD_PRELOAD$PERFLOW_SPOOL_DIR'""")
    assert cluster.output_of(job) == "done\ndone\n"
    assert cluster.sql(
        "select step_id, tag, ranks, only_launched from runs order by started_at"
    ) == [
        ("batch", "outer", 1, True),
        ("0", "outer", 2, False),
        ("1", "inner", 1, False),
    ]
    assert listed(cluster) == [("0", "split"), ("1", "frames")]
    assert listed(cluster, "--all")[0][0] == "batch"

    report = cluster.perflow("report", job).stdout
    assert report.startswith(f"{job} has 2 runs")
    assert "Outside any step" in report
    data = json.loads(cluster.perflow("report", job, "--format", "json").stdout)
    job_s = cluster.value("select elapsed_s from jobs")
    steps_s = cluster.value("select sum(elapsed_s) from runs where step_id != 'batch'")
    assert data["outside_steps_s"] == approx(job_s - steps_s, abs=0.01)
    assert data["outside_steps_s"] > 1
    assert cluster.perflow("report", f"{job}.0").stdout.startswith("split ")
    assert "job.sh" in cluster.perflow("report", f"{job}.batch").stdout
    assert f"{job}.1" in cluster.perflow("report", job, "--tree", code=2).stderr


def test_a_script_that_does_the_work_itself(cluster, apps):
    cluster.sbatch(f"{apps.split} 0.4\nsrun true", "--perflow", "--export=NONE")
    assert listed(cluster) == [("batch", "split"), ("0", "true")]


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_each_mpirun_in_a_script_is_one_run(cluster, apps, mpi):
    placement = "--map-by ppr:2:node" if mpi == "openmpi" else ""
    mpirun = f"{need(f'mpirun.{mpi}')} {placement} -n 4 {apps.mpi_split(mpi)}"
    job = cluster.sbatch(f"{mpirun} 1.2\n{mpirun} 0", "-N2", "--ntasks-per-node=2", "--perflow")
    assert cluster.output_of(job).replace("\n", "") == "done" * 8
    assert listed(cluster) == [("mpirun", f"split_{mpi}")] * 2
    query = """select ranks, nodes, nodes_reported, cpus_allocated, state, clean_exit
        from runs where not only_launched"""
    assert cluster.sql(query) == [(4, 2, 2, 4, "COMPLETED", True)] * 2
    assert cluster.value("select ranks from runs where only_launched") == 1
    first = cluster.value("select arg_min(run_id, started_at) from runs where step_id = 'mpirun'")
    query = "select host, count(*) from ranks where run_id = ? group by 1 order by 1"
    assert cluster.sql(query, first) == [("n1", 2), ("n2", 2)]
    assert cluster.splits("rank") == [(rank, timed(75, abs=3)) for rank in range(4)]
    assert first in cluster.perflow("report", f"{job}.0").stdout


def test_a_rank_that_crashes_under_mpirun(cluster, apps):
    script = f"{need('mpirun.openmpi')} -n 2 {apps.lives} dies 11; true"
    cluster.sbatch(script, "-N2", "--ntasks-per-node=1", "--perflow")
    assert cluster.sql("select step_id, state, clean_exit from runs order by 1") == [
        ("batch", "COMPLETED", True),
        ("mpirun", "FAILED", False),
    ]


def test_salloc(cluster, apps):
    cluster.execute(
        "salloc", "-N2", "--perflow=freq=300", "sh", "-c", f"srun {apps.split} 0.1; srun true"
    )
    assert cluster.sql("select step_id, requested_hz, nodes from runs order by 1") == [
        ("0", 300, 2),
        ("1", 300, 2),
    ]
    assert cluster.value("select count(*) from jobs") == 1


def test_an_array(cluster):
    job = cluster.sbatch("true", "--array=1-3", "--perflow")
    assert cluster.sql("select array_job_id, array_task_id from jobs order by 2") == [
        (job, n) for n in (1, 2, 3)
    ]
    assert cluster.perflow("report", job).stdout.startswith(f"{job} has 3 runs")
    assert f"job {job}_2.batch" in cluster.perflow("report", f"{job}_2").stdout


def test_a_heterogeneous_job(cluster):
    cluster.srun("--mpi=none", "--perflow", "-n1", "true", ":", "--perflow", "-n2", "sleep", "0")
    leader = cluster.value("select distinct het_job_id from runs")
    assert cluster.sql("select het_job_offset, app, ranks from runs order by 1") == [
        (0, "true", 1),
        (1, "sleep", 2),
    ]
    assert cluster.perflow("report", f"{leader}+1").stdout.startswith("sleep ")


@pytest.mark.parametrize("spec", ["waits", "nopreload"])
def test_one_mpi_program_in_a_heterogeneous_job_is_one_run(cluster, apps, spec):
    program = build(apps, "openmpi", "troubles.c"), "chain", 0.3
    cluster.srun(f"--perflow={spec}", "-n2", *program, ":", "-n1", *program)
    leader, *rest = cluster.row(
        "select job_id, het_job_offset, ranks, nodes, nodes_reported, component_job_ids from runs"
    )
    assert rest == [0, 3, 2, 2, [leader, leader + 1]]
    for name in (leader, f"{leader}+0", f"{leader}+1", leader + 1):
        assert "3 ranks" in cluster.perflow("report", name).stdout
    if spec == "waits":
        cluster.assert_all_sent_was_received()
        assert cluster.value("select arg_max(culprit, wall_s) from waits where rank = 0") == 2
