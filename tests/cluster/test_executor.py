"""The workflow as Slurm jobs."""


def test_each_batch_is_a_job_and_those_jobs_make_no_runs(auto, apps):
    for seconds in (0.1, 0.2):
        auto.srun("--perflow", apps.split, seconds)
    quick = "--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"
    with auto.counting() as steps:
        result = auto.perflow("process", "--slurm", "--", *quick, "--config", "batch_files=1")
    assert "published 2 runs" in result.stderr
    jobs = auto.execute("squeue", "-h", "--states=all", "-o", "%j %T").stdout.splitlines()
    assert [job.split()[-1] for job in jobs if job.startswith("perflow_")] == ["COMPLETED"] * 2
    assert steps.total() >= 2
    assert steps["a"] == steps["p"] == 0
    assert auto.value("select count(*) from functions where function = 'three_quarters'") == 2
    assert not list(auto.own.glob("work/*"))
