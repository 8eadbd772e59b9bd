"""`perflow efficiency` on real jobs, whose suggested requests are then submitted."""

import csv
import json
import os
import signal
import sys

import pytest

from harness.faults import memory_limit, step_cgroup
from harness.observer import observers_of
from harness.steal import timing
from harness.user import needs_root, wait_until

MIB = 1 << 20


def efficiency(cluster, *arguments):
    return json.loads(cluster.perflow("efficiency", *arguments, "--format=json").stdout)


def test_a_job_is_judged_by_its_allocation_and_not_by_its_step(cluster, apps):
    script = f"srun -n1 --exact {apps.crowd} 1 0.6 300"
    job = cluster.sbatch(script, "--perflow", "-n4", "--mem=7G", "--time=10:00:00")
    (result,) = efficiency(cluster, job)
    assert result["requested"] == {
        "nodes": 1,
        "cpus": 4,
        "memory_bytes": 7 << 30,
        "time_s": 36000,
        "gpus": None,
    }
    assert result["used"]["memory_bytes"] == pytest.approx(310 * MIB, abs=15 * MIB)
    threads = cluster.value("select max(threads_per_core) from hosts")
    options = ["--ntasks=1", f"--cpus-per-task={threads}", "--mem=512M", "--time=00:05:00"]
    assert result["options"] in (options, [o.replace("512M", "640M") for o in options])
    assert "#SBATCH --time=00:05:00\n" in cluster.perflow("efficiency", f"{job}.0").stdout
    idle = f"{4 // threads - 1} of {4 // threads} cores were idle"
    assert idle in cluster.perflow("report", job).stdout
    assert idle in cluster.perflow("report", job, "--html", "-").stdout
    (row,) = csv.DictReader(cluster.perflow("efficiency", "--format=csv").stdout.splitlines())
    assert (row["job"], row["suggested_time_s"]) == (str(job), "300.0")


@needs_root
@pytest.mark.parametrize("request_", [["-c8"], ["-N2", "-n4", "-c2"]], ids=["pool", "two nodes"])
def test_a_suggested_request_runs_the_job_to_its_end(cluster, apps, request_):
    """The sandbox enforces no limit, so the processes of the first node enter a cgroup."""
    launch = "srun " if "-N2" in request_ else ""
    work = " & ".join([f"{apps.crowd} 1 0.4 120"] * (1 if launch else 3))
    enter = '[ "$SLURMD_NODENAME" != n1 ] || eval "$ENTER"'
    script = f"{launch}bash -ec '{enter}; {work}; for p in $(jobs -p); do wait $p; done'"
    (result,) = efficiency(cluster, cluster.sbatch(script, "--perflow", "--mem=6G", *request_))
    assert result["suggested"]["memory_bytes"] <= 768 * MIB
    with memory_limit(result["suggested"]["memory_bytes"]) as enter:
        job = cluster.sbatch(f"export ENTER='{enter}'; {script}", "--perflow", *result["options"])
    (again,) = efficiency(cluster, job)
    assert (again["state"], again["comparable_jobs"]) == ("COMPLETED", 1)
    assert again["requested"]["memory_bytes"] == result["suggested"]["memory_bytes"]


def test_a_comparable_job_that_needed_more_raises_the_suggestion(cluster):
    (cluster.folder / "hold.py").write_text(
        "import time\nheld = b'x' * (int(input()) << 20)\ntime.sleep(0.5)"
    )
    for mib in (600, 10):
        (cluster.folder / "size").write_text(str(mib))
        job = cluster.sbatch(f"{sys.executable} -S hold.py < size", "--perflow", "--mem=4G")
    (result,) = efficiency(cluster, job)
    assert result["used"]["memory_bytes"] < 50 * MIB
    assert (result["comparable_jobs"], result["suggested"]["memory_bytes"]) == (1, 896 * MIB)


@pytest.mark.parametrize(
    ("script", "options", "reason"),
    [
        ("srun --perflow sleep 0.3", [], "`sbatch --perflow`"),
        ("srun sleep 0.3; srun --perflow=off sleep 2.2", ["--perflow"], "steps were not profiled"),
        ("sleep 0.3", ["--perflow", "-N2"], "1 of its 2 nodes"),
        ("srun false; sleep 0.3", ["--perflow"], "did not run to its end"),
    ],
)
def test_nothing_is_lowered_where_the_need_is_not_known(cluster, script, options, reason):
    (result,) = efficiency(cluster, cluster.sbatch(script, "-c4", "--mem=4G", "-t60", *options))
    assert result["options"] == []
    assert reason in result["suggested"]["notes"][0]


def test_nothing_is_lowered_for_an_automatic_job_that_lost_its_observer(auto):
    script = "echo up; until [ -e go ]; do sleep 0.1; done; sleep 2"
    job = auto.submit(script, "-c4", "--mem=4G", "-t60")
    wait_until(lambda: auto.output_of(job))
    (observer,) = wait_until(lambda: observers_of(auto.spool))
    os.kill(observer, signal.SIGKILL)
    (auto.folder / "go").touch()
    auto.wait_for(job)
    auto.settle()
    (result,) = efficiency(auto, job)
    assert result["options"] == []
    assert "stopped watching it" in result["suggested"]["notes"][0]


def test_nothing_is_lowered_for_a_job_that_the_kill_switch_reached(auto):
    switch = auto.config.with_name("perflow.off")
    try:
        job = auto.sbatch(f"sleep 0.5; touch {switch}; sleep 3", "-c4", "--mem=4G", "-t60")
    finally:
        switch.unlink()
    auto.perflow("collect")
    (result,) = efficiency(auto, job)
    assert result["options"] == []
    assert "stopped watching it" in result["suggested"]["notes"][0]


def test_a_step_s_own_sizes_are_left_to_fit(cluster):
    job = cluster.sbatch("srun -c 6 --mem=3G sleep 0.3", "--perflow", "-c6", "--mem=4G", "-t60")
    (result,) = efficiency(cluster, job)
    assert result["options"] == ["--time=00:05:00"]
    assert "--mem=256M is enough" in result["suggested"]["notes"][1]


def test_steps_side_by_side_add_up_and_keep_their_shares(cluster, apps):
    step = f"srun -n1 --exact sh -c '{apps.crowd} 1 0.3 100; sleep 2' &"
    (result,) = efficiency(cluster, cluster.sbatch(f"{step} {step} wait", "--perflow", "-n4"))
    assert result["used"]["memory_bytes"] == pytest.approx(215 * MIB, abs=20 * MIB)
    assert result["options"] == ["--time=00:05:00"]


def test_a_job_that_srun_made_is_whole(cluster):
    cluster.srun("--perflow", "--mem=4G", "-t60", "sleep", 0.3)
    assert efficiency(cluster, "last")[0]["options"] == ["--mem=256M", "--time=00:05:00"]


def test_an_automatic_job(auto):
    job = auto.sbatch("srun sleep 0.5", "--mem=4G", "-t60")
    auto.settle()
    (result,) = efficiency(auto, job)
    assert result["options"] == ["--mem=256M", "--time=00:05:00"]
    assert "If an srun" in result["suggested"]["notes"][0]  # its options were not kept


def test_an_array_has_one_summary_and_one_request(cluster, apps):
    script = f"""case $SLURM_ARRAY_TASK_ID in
        2) exit 3;; 4) {apps.crowd} 1 0.2 400;; 5) sleep 6;; *) sleep 0.5;; esac"""
    job = cluster.sbatch(script, "--perflow", "--array=1-7", "-t30")
    (result,) = efficiency(cluster, job)
    array = result["array"]
    assert (array["tasks"], array["failures"]) == (7, {"FAILED": [2]})
    reasons = {(each["task"], each["reason"].split()[0]) for each in array["outliers"]}
    assert {(4, "held"), (5, "took")} <= reasons <= {(4, "held"), (4, "took"), (5, "took")}
    assert result["options"] == ["--mem=640M", "--time=00:05:00"]
    assert efficiency(cluster, f"{job}_1") == efficiency(cluster) == [result]
    assert "FAILED: task 2." in cluster.perflow("report", job).stdout


PEAK = """import multiprocessing as m, re, sys, time
m.set_start_method("fork")
def hold(all_there):
    time.sleep(12)
    held = b"x" * (100 << 20)
    if all_there.wait() == 0:
        print(re.search(r"(?m)^(?:anon|total_rss) (.*)", open(sys.argv[1]).read())[1])
    time.sleep(0.2)
    del held
    time.sleep(1)
all_there = m.Barrier(4)
for _ in range(4):
    m.Process(target=hold, args=[all_there]).start()"""


@pytest.mark.parametrize("script", ["{}; sleep 1", "srun -n1 {}"])
def test_an_automatic_job_s_peak_in_a_process_s_last_moment(auto, apps, script):
    job = auto.sbatch(script.format(f"{apps.unseen} last_peak 300"), "--mem=2G")
    auto.settle()
    (result,) = efficiency(auto, job)
    assert result["used"]["memory_bytes"] == pytest.approx(305 * MIB, abs=15 * MIB)


def test_a_file_that_is_read_through_a_mapping_to_the_last_is_no_need(auto, apps):
    auto.srun(apps.unseen, "last_mapping")
    auto.settle()
    assert auto.value("select max_rss_bytes from ranks") == pytest.approx(800 * MIB, rel=0.02)
    assert auto.value("select peak_memory_bytes from hosts") < 30 * MIB


@pytest.mark.undisturbed
def test_a_peak_of_several_processes_between_two_sweeps(cluster):
    """Their own peaks do not say that they came together. Sweeps are 0.4 s apart by then."""
    with step_cgroup() as folder:
        script = f'echo 0 >{folder}/cgroup.procs; exec "$@"'
        program = sys.executable, "-c", PEAK, folder / "memory.stat"
        said = cluster.srun("--perflow", "sh", "-ec", script, "sh", *program).stdout
    # That is 420 MiB, unless the kernel's figure lags behind.
    with timing():
        assert 0.95 * int(said) < cluster.value("select peak_memory_bytes from hosts") < 470 * MIB
