"""perflow.conf decides which steps are profiled, and what is kept of them."""

import getpass
import json
import sys

import pyarrow.parquet as pq
import pytest
from pytest import approx

from harness.apps import need
from harness.steal import timed
from harness.user import can_count, wait_until

# A step's folder is there from before its first task starts.
HAS_FOLDER = """for folder in {spool}/*/$SLURM_JOB_ID.${{SLURM_STEP_ID:-batch}}-*; do
    [ -e $folder ] && echo -n yes && break; done; echo ."""


def is_profiled(cluster, *options):
    result = cluster.srun(*options, "/bin/bash", "-c", HAS_FOLDER.format(spool=cluster.spool))
    assert result.stderr == ""
    return "yes" in result.stdout


@pytest.mark.parametrize("method", ["nopreload", "preload"])
def test_auto_profiles_scripts_steps_and_mpirun_silently(auto, apps, method):
    script = f"""{apps.split} 0.3
        srun -N2 {apps.split} 0.2
        srun --perflow=off -N1 -n1 true
        srun --perflow=freq=500 -N1 -n1 true
        {need("mpirun.openmpi")} --bind-to none -np 2 {apps.mpi_split()} 0.2"""
    with auto.site_settings(auto_spec="preload" if method == "preload" else ""):
        job = auto.sbatch(script, "-N2", "--ntasks-per-node=1")
    assert set(auto.output_of(job).splitlines()) == {"done"}
    auto.settle()
    query = "select step_id, automatic, requested_hz, nodes_reported, ranks from runs order by 1"
    assert auto.sql(query) == [
        ("0", True, 100, 2, 2),
        ("2", False, 500, 1, 1),
        ("batch", True, 100, 1, 1),
        ("mpirun", True, 100, 2, 2),
    ]
    query = "select method, state, app from runs where kind = 'mpirun'"
    assert auto.row(query) == (method, "COMPLETED", "split_openmpi")
    calls = auto.value("select sum(calls) from mpi where call = 'MPI_Finalize'")
    assert calls == (2 if method == "preload" else None)


def test_an_automatic_run_has_its_first_moments_and_its_counts(auto, apps):
    with auto.site_settings(auto_spec="preload,freq=250,cycles,task-clock"):
        auto.srun("sh", "-c", f"{apps.split} 1; true")
    auto.settle()
    assert auto.splits() == [(timed(75, abs=5),)]
    assert auto.sampled_over_user_time() == timed(1, abs=0.07)
    if can_count("task-clock"):
        query = (
            "select value / 1e9 / (user_s + system_s), status from counters, ranks where event = ?"
        )
        assert auto.row(query, "task-clock") == (timed(1, abs=0.3), "scaled")


@pytest.mark.parametrize(
    ("settings", "options", "expected"),
    [
        ({}, [], True),
        ({"mode": "request"}, [], False),
        ({"mode": "OFF"}, [], False),
        ({}, ["--perflow=off"], False),
        ({"auto_partitions": "debug, ma*"}, [], True),
        ({"auto_partitions": "debug mai"}, [], False),
        ({"auto_partitions": "debug"}, ["--perflow"], True),
        ({"auto_accounts": "physics"}, ["-A", "physics"], True),
        ({"auto_accounts": "physics"}, [], False),
        ({"auto_accounts": "!secret*"}, ["-A", "secret7"], False),
        ({"auto_accounts": "!secret*"}, ["-A", "physics"], True),
        ({"auto_users": getpass.getuser()}, ["--export=NONE"], True),
        ({"auto_users": f"* !{getpass.getuser()}"}, [], False),
        ({"auto_percent": 0}, [], False),
    ],
    ids=str,
)
def test_rollout(cluster, settings, options, expected):
    with cluster.site_settings(**{"mode": "auto"} | settings):
        assert is_profiled(cluster, *options) == expected


def test_a_percentage_takes_whole_jobs(cluster):
    check = HAS_FOLDER.format(spool=cluster.spool)
    script = f"{check}; srun -N2 bash -c '{check}'"
    with cluster.site_settings(
        mode="auto",
        auto_percent=30,
        auto_users=getpass.getuser(),
        auto_partitions="main",
        auto_accounts="a",
    ):
        jobs = [cluster.submit(script, "-N2", "-Aa") for _ in range(10)]
        for job in jobs:
            cluster.wait_for(job)
    outputs = [cluster.output_of(job) for job in jobs]
    assert set(outputs) == {"yes.\n" * 3, ".\n" * 3}
    assert outputs.count("yes.\n" * 3) in (2, 3, 4)


def test_off_tells_only_a_user_who_asks(cluster):
    with cluster.site_settings(mode="off"):
        assert "turned profiling off" in cluster.srun("--perflow", "true").stderr
        assert not is_profiled(cluster, "--perflow=off")
    assert cluster.node_files() == []


def test_the_kill_switch_reaches_a_job_that_is_running(auto, apps):
    switch = auto.config.with_name("perflow.off")
    try:
        script = f"touch {switch}; {apps.split} 0.3; srun sh -c 'echo [$LD_PRELOAD]'"
        with auto.site_settings(auto_spec="preload"):
            assert auto.output_of(auto.sbatch(script)) == "done\n[]\n"
        assert not is_profiled(auto)
        assert auto.node_files() == []
    finally:
        switch.unlink()
    auto.perflow("collect")
    assert auto.row("select omissions, cpu_s < 0.1 from runs") == (["stopped"], True)


def test_an_excluded_shell_s_children_are_still_profiled(auto, apps):
    busy = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"
    with auto.site_settings(exclude_programs="bash /opt/licensed/*"):
        auto.srun("bash", "-c", f"{busy}; {apps.split} 2; true")
    auto.settle()
    assert auto.sql("select parse_filename(exe) from processes where samples > 0") == [("split",)]
    assert auto.value("select user_s > 0.05 from programs where program = 'bash'")
    assert "excludes a program" in auto.perflow("report").stdout


def test_a_brief_step_is_only_counted(cluster, apps):
    trap = cluster.folder / "python"
    trap.write_text(f"#!/bin/sh\ntouch {cluster.folder}/started\n")
    trap.chmod(0o755)
    with cluster.site_settings(mode="auto", python=trap), cluster.counting() as outcomes:
        assert (
            cluster.srun("-N2", "sh", "-c", f"{apps.split} 0.2; exit 3", code=3).stdout
            == "done\n" * 2
        )
    assert outcomes == {"b": 2}
    assert not (cluster.folder / "started").exists()
    assert not cluster.store.exists()
    assert not list(cluster.spool.glob("*/*/step.*"))


def test_ten_thousand_brief_processes_make_no_files(auto, apps):
    threaded = f"for i in $(seq 50); do {apps.crowd} 2 0; done"
    script = f"{apps.guests} storm 10000; {threaded}; ls $PERFLOW_SPOOL_DIR | grep -c spool"
    with auto.site_settings(auto_spec="preload"):
        total, files = auto.srun("sh", "-c", script).stdout.split()
    assert (int(total), int(files) <= 4) == (10_000, True)
    auto.settle()
    brief, spent_s = auto.row("select brief_processes, brief_cpu_s from runs")
    assert (brief, spent_s > 1) == (approx(10_053, abs=3), True)


def test_brief_processes_give_back_all_the_room_that_their_files_took(auto, apps):
    threaded = f"for i in $(seq 500); do {apps.guests} lingers </dev/null >/dev/null; done"
    with auto.site_settings(auto_spec="preload", spool_user_mb=2):
        auto.srun("sh", "-c", f"{threaded}; {apps.split} 0.5; true")
    auto.settle()
    assert "no_room" not in auto.value("select omissions from runs")
    assert auto.value("select has_runtime from processes where exe like '%/split'")


def test_the_rate_is_capped(cluster, apps):
    with cluster.site_settings(max_freq=200):
        cluster.srun("--perflow=freq=5000", apps.split, 0.5)
    assert cluster.row("select requested_hz, sample_hz from runs") == (200, timed(200, rel=0.1))
    assert "caps the rate at 200 Hz" in cluster.perflow("report").stdout


def test_only_listed_variables_are_stored_and_arguments_can_be_left_out(auto):
    variables = {"OMP_PLACES": "hidden-a", "MY_TOKEN": "hidden-b", "MY_SIZE": "shown"}
    with auto.site_settings(keep_arguments="no", keep_environment="MY_* !MY_TOKEN"):
        auto.srun(sys.executable, "-c", "'hidden-c', sum(range(10**7))", env=variables)
        (auto.folder / "job.sh").write_text("#!/bin/sh\nsleep 0.3\n")
        auto.wait_for(int(auto.execute("sbatch", "--parsable", "job.sh", "hidden-d").stdout))
    auto.settle()
    assert auto.sql("select environment, arguments from runs order by job_id") == [
        (["MY_SIZE=shown"], []),
        ([], []),
    ]
    assert "hidden" not in stored_text(auto)


def test_a_requeued_job_is_two_runs(auto):
    job = auto.submit('echo started; [ -n "$SLURM_RESTART_COUNT" ] || exec sleep 100', "--requeue")
    wait_until(lambda: auto.output_of(job))
    auto.execute("scontrol", "requeue", job)
    wait_until(lambda: auto.execute("squeue", "-hj", job, "-o", "%T").stdout.strip() == "PENDING")
    # Slurm refuses a launch in the same second as it revoked the job's last credential.
    auto.execute("scontrol", "update", f"JobId={job}", "StartTime=now+2")
    auto.wait_for(job, timeout=200)
    auto.settle()
    assert auto.sql("select job_id, restart, clean_exit from runs order by 2") == [
        (job, 0, False),
        (job, 1, True),
    ]
    assert auto.value("select count(*) from jobs") == 2


SOLVER = sys.executable, "-S", "solve.py", "--patient=Smith", "--token=hunter2"


def stored_text(user):
    return str([pq.read_table(path).to_pylist() for path in user.store.glob("**/*.parquet")])


def test_an_automatic_run_keeps_a_digest_by_which_its_like_are_found(auto):
    (auto.folder / "solve.py").write_text("import time; time.sleep(0.3)")
    (auto.folder / "job.sh").write_text(f"#!/bin/sh\n{' '.join(SOLVER)}\n")
    auto.wait_for(int(auto.execute("sbatch", "--parsable", "job.sh", "Smith").stdout))
    auto.srun(*SOLVER)
    auto.srun(*SOLVER, "--more")
    auto.settle()
    assert auto.sql("select app from runs where step_id = '0'") == [("solve.py",)] * 2
    assert "Smith" not in stored_text(auto)

    auto.srun("--perflow", *SOLVER)
    arguments = auto.value("select arguments from runs where not automatic")
    assert arguments[-2:] == ["--patient=Smith", "--token=MASKED"]
    assert "hunter2" not in stored_text(auto)
    alike = json.loads(auto.perflow("history", "solve.py", "--format=json").stdout)["runs"]
    query = "select run_id from runs where step_id = '0' order by job_id"
    first, other, requested = (run_id for (run_id,) in auto.sql(query))
    assert {first, requested} <= {run["run_id"] for run in alike}
    assert other not in {run["run_id"] for run in alike}


def test_a_site_can_keep_the_arguments_of_automatic_runs(auto):
    (auto.folder / "solve.py").write_text("import time; time.sleep(0.3)")
    with auto.site_settings(keep_arguments="yes"):
        auto.srun(*SOLVER)
    auto.settle()
    assert auto.value("select arguments from runs")[-2:] == ["--patient=Smith", "--token=MASKED"]
