"""`epilogue = yes`: five lines end a batch job's output, and nothing else of the job changes."""

import os

import pytest

from harness.user import wait_until


@pytest.fixture
def cluster(cluster):
    with cluster.site_settings(epilogue="yes"):
        yield cluster


def test_it_has_the_job_s_use_its_first_finding_and_its_next_request(cluster, apps):
    script = f"srun -n1 {apps.crowd} 1 0.2 300; srun -n1 sleep 2; printf unended"
    job = cluster.sbatch(script, "--perflow", "--mem=7G", "--time=10:00:00")
    own, title, cores, memory, finding, request = cluster.output_of(job).splitlines()
    assert own == "unended"
    assert title.startswith(f"PerFlow: job {job} COMPLETED after ")
    assert title.endswith(" of 10 h")
    assert cores.split()[:4] == ["Cores", "1", "of", "1"]
    assert 300 <= int(memory.split()[1]) <= 330
    assert memory.endswith(" MiB of 7.00 GiB")
    assert finding.startswith("  Finding  It slept")
    assert "--time=00:05:00. `perflow report" in request


def test_it_leaves_the_exit_code_and_a_separate_stdout_alone(cluster):
    options = "--wait", "--perflow", "--output=data", "--error=log"
    cluster.execute("sbatch", *options, "--wrap=echo 1,2; exit 7", code=7)
    assert (cluster.folder / "data").read_text() == "1,2\n"
    lines = (cluster.folder / "log").read_text().splitlines()
    assert len(lines) == 5
    assert " FAILED after " in lines[0]


def test_each_task_of_an_automatic_array_gets_its_own_and_no_request(auto, apps):
    script = f"{apps.crowd} 1 0.3 $((SLURM_ARRAY_TASK_ID * 100))"
    job = auto.sbatch(script, "--array=1,3", "--mem=2G")
    for task in (1, 3):
        title, _, memory, _, request = auto.output_of(f"{job}_{task}").splitlines()
        assert f" job {job}_{task} " in title
        assert int(memory.split()[1]) == pytest.approx(100 * task + 10, abs=15)
        assert "--mem" not in request


def test_a_cancelled_job_gets_one(cluster):
    job = cluster.submit("echo up; sleep 60", "--perflow")
    wait_until(lambda: cluster.output_of(job))
    cluster.execute("scancel", job)
    cluster.wait_for(job)
    assert " CANCELLED after " in cluster.output_of(job).splitlines()[-5]


def test_a_summary_that_is_late_is_left_out(auto):
    with auto.site_settings(collect_seconds=1):
        job = auto.sbatch("echo own")
        auto.settle()
    assert auto.output_of(job).splitlines()[1:] in (
        [],
        [f"PerFlow: `perflow report {job}` shows where this job's time went."],
    )


def test_nothing_is_written_to_a_pipe_or_by_default_or_by_srun(cluster):
    os.mkfifo(cluster.folder / "pipe")
    with open(os.open(cluster.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        cluster.sbatch("echo own", "--perflow", "--output=pipe")
        assert pipe.read() == "own\n"
    assert cluster.srun("--perflow", "true").stderr == ""
    assert cluster.output_of(cluster.sbatch("echo own")) == "own\n"  # it was not profiled
    with cluster.site_settings(epilogue="no"):
        assert cluster.output_of(cluster.sbatch("echo own", "--perflow")) == "own\n"
