"""An automatic step has nothing of PerFlow's in it, and is seen all the same."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness.apps import need
from harness.mpi import build
from harness.observer import kernel_setting, observers_of
from harness.steal import timed
from harness.user import needs_event, wait_until

pytestmark = needs_event("task-clock")

DESCRIBE = """sleep 0.3; cut -c 74- /proc/$$/maps; tr '\\0' '\\n' </proc/$$/environ; ls /proc/$$/fd
    while read -r line; do  # with builtins, since bash blocks signals while it starts a command
        [[ $line =~ ^(Sig[PBIC]|ShdPnd|Seccomp|Tracer) ]] && echo "$line"
    done </proc/$$/status
    cat /proc/$$/{timers,limits}; wait"""
# They differ from one job to the next.
OF_THE_JOB = r"(?m)^(SLURM_\w*(ID|PID|PORT|TIME)|PMI\w*)=.*"


def test_a_step_is_just_as_it_is_with_perflow_off(cluster):
    def described(mode):
        with cluster.site_settings(mode=mode, min_seconds=0):
            said = cluster.srun("-wn1", "bash", "-c", DESCRIBE).stdout
            return re.sub(OF_THE_JOB, "", said).splitlines()

    assert described("auto") == described("off")
    cluster.settle()
    assert cluster.row("select automatic, method from runs") == (True, "nopreload")


@pytest.mark.parametrize("tasks", [1, 2, 8])
def test_slurm_s_descriptors_keep_their_numbers_and_their_table_its_size(cluster, tasks):
    def described(mode):
        task = "sh", "-c", "echo $SLURM_PROCID $PMI_FD $(grep FDSize /proc/$PPID/status)"
        with cluster.site_settings(mode=mode):
            return sorted(cluster.srun("-ON1", "-n", tasks, "--mpi=pmi2", *task).stdout.split("\n"))

    assert described("auto") == described("off")


def test_the_observer_is_no_child_of_the_job_and_ends_with_its_step(auto):
    with auto.start("srun", "sh", "-c", "echo $$; read line", stdin=subprocess.PIPE) as step:
        task = int(step.stdout.readline())
        (observer,) = wait_until(lambda: observers_of(auto.spool))
        wait_until(lambda: list(auto.spool.glob("*/*/*.observer")))
        status = Path(f"/proc/{observer}/status").read_text()
        assert f"PPid:\t{task}\n" not in status
        assert Path(f"/proc/{observer}/oom_score_adj").read_text() == "1000\n"
        os.kill(observer, signal.SIGSTOP)
        step.communicate("\n", timeout=20)
    wait_until(lambda: not observers_of(auto.spool))
    auto.settle()
    assert auto.value("select state from runs") == "COMPLETED"


def test_ranks_of_static_programs_with_no_environment(auto, apps):
    static = apps.build("static", "split.c", "-static")
    auto.srun("-N2", "--ntasks-per-node=2", "sh", "-c", f"env -i {static} 0.6; true")
    auto.settle()
    query = """select rank, sum(cpu_s) from stacks
        where list_contains(frames, 'work') group by 1 order by 1"""
    assert auto.sql(query) == [(rank, timed(0.6, abs=0.2)) for rank in range(4)]
    assert auto.value("select sum(cpu_s) from node_usage") == approx(2.4, abs=0.15)
    assert "idle_cores" not in auto.findings()


@pytest.mark.undisturbed
def test_mpi_s_time_and_the_imbalance_come_from_samples(auto, apps):
    auto.srun(
        "-n2",
        build(apps, "openmpi", "troubles.c"),
        "uneven",
        1.5,
        env={"OMPI_MCA_mpi_yield_when_idle": 0},
    )
    auto.settle()
    finding = auto.findings()["imbalance"]
    assert (finding.function, finding.cost_s) == ("planted_work", timed(0.75, rel=0.25))
    query = (
        "select call, calls, wall_s from mpi where call not like 'MPI_Init%' order by wall_s desc"
    )
    call, calls, wall_s = auto.sql(query)[0]
    assert (call.startswith("MPI_"), calls, wall_s) == (True, None, timed(1.5, rel=0.25))
    shown = auto.perflow("mpi").stdout
    assert (call in shown, "come from samples" in shown) == (True, True)


def test_a_job_that_hangs_on_a_lock_is_seen_live_and_afterwards(auto, apps):
    if kernel_setting("yama/ptrace_scope") and os.geteuid():
        pytest.skip("this machine allows no reading of another process")
    job = auto.submit(f"srun -N2 {apps.waits} lock 1000", "-N2")

    def ranks():
        runs = json.loads(auto.perflow("live", job, "--format=json", code=None).stdout or "{}")
        states = [rank for run in runs.get("runs", []) for rank in run["ranks"]]
        return len(states) == 2 and all((each["for_s"] or 0) > 1 for each in states) and states

    assert [(each["wait"], each["function"]) for each in wait_until(ranks)] == [
        ("lock", "planted")
    ] * 2
    auto.execute("scancel", job)
    auto.wait_for(job)
    auto.settle()
    assert auto.sql("select function from findings where kind in ('hang', 'lock')") == [
        ("planted",)
    ]


def test_a_suspended_job_is_not_charged_for_that_time(cluster, apps):
    job = cluster.submit(f"echo started; exec {apps.split} 1.5", "--perflow")
    wait_until(lambda: cluster.output_of(job))
    cluster.execute("sh", "-c", f"scontrol suspend {job}; sleep 5; scontrol resume {job}")
    cluster.wait_for(job)
    assert cluster.value("select suspended_s from runs") == timed(4.5, abs=1)
    assert cluster.value("select elapsed_s < 4.5 from jobs")
    assert cluster.value("select blocked_s from verdicts") == timed(0, abs=0.3)


def test_a_tool_with_counters_of_its_own_keeps_them(auto, apps):
    auto.srun(need("perf"), "stat", "-o", "/dev/null", "-e", "task-clock:u", apps.split, 0.3)
    auto.settle()
    assert "own_counters" in auto.value("select omissions from runs")
