"""`srun --perflow`, on real Slurm daemons."""

import os
import stat
import sys

import pytest
from pytest import approx

from harness.apps import compile_app
from harness.steal import timed
from harness.user import wait_until

TWO_BY_TWO = "-N2", "--ntasks-per-node=2"


@pytest.mark.parametrize(("mpi", "interface"), [("openmpi", "pmix"), ("mpich", "pmi2")])
def test_the_main_job(cluster, apps, mpi, interface):
    options = (
        f"--mpi={interface}",
        "--perflow=cycles,l1dcm,tag=First Try",
        "-J",
        "the name",
        "-t",
        7,
    )
    result = cluster.srun(
        *TWO_BY_TWO,
        *options,
        apps.mpi_split(mpi),
        1.2,
        env={"OMP_NUM_THREADS": 3, "TOKEN": "secret"},
    )
    assert (result.stdout, result.stderr) == ("done\n" * 4, "")

    files = cluster.node_files()
    assert [file.name for file in files] == ["n1.0.parquet", "n2.0.parquet"]
    for path in (*files, cluster.own):
        assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode) & 0o077) == (os.getuid(), 0)
    wait_until(lambda: not list(cluster.spool.glob("*/*")))

    assert cluster.splits("rank") == [(rank, timed(75, abs=3)) for rank in range(4)]
    assert cluster.sampled_over_user_time() == timed(1, abs=0.05)
    assert cluster.sql("select rank, host from ranks order by 1") == [
        (0, "n1"),
        (1, "n1"),
        (2, "n2"),
        (3, "n2"),
    ]
    assert cluster.row(
        """select cluster, step_id, restart, partition, job_name, app, tag, nodes, nodes_reported,
        ranks, cpus_allocated, time_limit_s, state, exit_code, signal, clean_exit from runs"""
    ) == (
        "sandbox",
        "0",
        0,
        "main",
        "the name",
        f"split_{mpi}",
        "First Try",
        2,
        2,
        4,
        4,
        420,
        "COMPLETED",
        0,
        None,
        True,
    )
    environment = cluster.value("select environment from runs")
    assert "OMP_NUM_THREADS=3" in environment
    assert "secret" not in str(environment)
    assert cluster.sql("select host, kernel, cpu_model is not null from hosts order by 1") == [
        (host, os.uname().release, True) for host in ("n1", "n2")
    ]
    assert cluster.sql("select distinct event from counters order by 1") == [
        ("cycles",),
        ("l1dcm",),
    ]
    assert cluster.value("select count(build_id) from modules where module like 'libmpi%'") >= 1
    state, elapsed_s, core_hours = cluster.row("select state, elapsed_s, core_hours from jobs")
    assert (state, core_hours) == ("COMPLETED", approx(4 * elapsed_s / 3600))


@pytest.mark.parametrize("command", ["srun", "sbatch", "salloc"])
def test_a_wrong_spec_is_refused_at_submission(cluster, command):
    program = ["--wrap=touch ran"] if command == "sbatch" else ["touch", "ran"]
    result = cluster.execute(command, "--perflow=cycles,l1dmc", *program, code=None)
    assert result.returncode != 0
    assert 'unknown event "l1dmc" in --perflow=cycles,l1dmc. Did you mean "l1dcm"?' in result.stderr
    assert not (cluster.folder / "ran").exists()


def test_a_wrong_spec_that_reaches_the_node_leaves_the_step_unprofiled(cluster):
    result = cluster.srun("echo", "ran", env={"SLURM_PERFLOW_SPEC": "freq=0"})
    assert result.stdout == "ran\n"
    assert "wrong frequency" in result.stderr
    assert cluster.node_files() == []


@pytest.mark.parametrize("flags", [[], ["--perflow=off"]])
def test_without_the_option_nothing_changes(cluster, flags):
    assert "LD_PRELOAD" not in cluster.srun(*flags, "env").stdout
    assert cluster.node_files() == []


def test_a_bare_option_under_export_none(cluster, apps):
    cluster.srun("--perflow", "--export=NONE", apps.split, 0.2)
    assert cluster.sql("select event from counters order by 1") == [
        ("cycles",),
        ("instructions",),
        ("l1dcm",),
    ]
    assert "three_quarters" in cluster.self_seconds()


def test_the_user_s_own_preload_stays(cluster, apps):
    library = apps.library("first")
    result = cluster.srun(
        "--perflow", f"--export=ALL,LD_PRELOAD={library}", "printenv", "LD_PRELOAD"
    )
    assert [os.path.basename(path) for path in result.stdout.strip().split(":")] == [
        library.name,
        "libperflow_mpi_sampler.so",
    ]


def test_the_job_s_python_path_does_not_reach_the_collector(cluster):
    (cluster.folder / "numpy.py").write_text("raise SystemExit")
    cluster.srun("--perflow", f"--export=ALL,PYTHONPATH={cluster.folder}", "true")
    assert len(cluster.node_files()) == 1


def test_a_relative_store_is_where_srun_was_typed(cluster):
    cluster.srun("--perflow", "--chdir=/", "true", env={"PERFLOW_STORE": "store"})
    assert cluster.value("select app from runs") == "true"


def test_names_survive_a_rebuild_right_after_the_job(cluster):
    program = compile_app("split.c", cluster.folder / "app")
    cluster.srun("--perflow", program, 0.3)
    compile_app("frames.c", program)
    assert cluster.stacks_of("three_quarters") == [["main", "work", "three_quarters"]]


def test_after_the_deadline_the_spool_is_kept_and_delivered_later(cluster, apps):
    gate = cluster.folder / "gate"
    slow = cluster.folder / "slow-python"
    slow.write_text(
        f'#!/bin/sh\nuntil [ -e {gate} ]; do sleep 0.1; done\nexec {sys.executable} "$@"\n'
    )
    slow.chmod(0o755)
    with cluster.site_settings(collect_seconds=1, python=slow):
        result = cluster.srun("--perflow", apps.split, 0.2)
    assert result.stdout == "done\n"
    assert "not in the store yet" in result.stderr
    assert cluster.node_files() == []
    assert list(cluster.spool.glob("*/*/*.spool"))
    gate.touch()
    wait_until(lambda: not list(cluster.spool.glob("*/*")))
    assert cluster.row("select app, clean_exit from runs") == ("split", True)


@pytest.mark.parametrize("by", ["the next step", "collect", "list"])
def test_what_no_collector_took_is_delivered_once(cluster, apps, by):
    with cluster.site_settings(python="/nonexistent/python"):
        result = cluster.srun("-N2", "--perflow", apps.split, 0.2)
    assert "cannot run the collector" in result.stderr
    assert cluster.node_files() == []
    if by == "the next step":
        cluster.srun("--perflow", "true")
    else:
        cluster.perflow(by)
    wait_until(lambda: not list(cluster.spool.glob("*/*")))
    assert cluster.sql("select nodes_reported, ranks from runs where app = 'split'") == [(2, 2)]


def test_a_store_that_cannot_be_written_loses_nothing(cluster, apps):
    cluster.store.touch()
    result = cluster.srun("--perflow", apps.split, 0.2)
    assert result.stdout == "done\n"
    assert "cannot deliver to the store" in result.stderr
    cluster.store.unlink()
    cluster.perflow("collect")
    assert cluster.value("select app from runs") == "split"


def test_a_late_node_joins_its_run_and_the_tag_stays(cluster, apps):
    cluster.srun("-N2", "--perflow", apps.split, 0.3)
    late = cluster.node_files()[1]
    (marker,) = cluster.own.glob("pending/*.n2.0")
    aside = {path: path.rename(cluster.folder / path.name) for path in (late, marker)}
    assert cluster.row("select nodes, nodes_reported from runs") == (2, 1)
    assert "Only 1 of 2 nodes have reported" in cluster.perflow("report").stdout
    cluster.perflow("tag", "last", "kept")
    for path, moved in aside.items():
        moved.rename(path)
    assert cluster.row("select nodes_reported, tag from runs") == (2, "kept")
    assert cluster.sql("select rank from ranks order by 1") == [(0,), (1,)]
    assert cluster.value("select count(*) from functions where function = 'three_quarters'") == 1


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ({"spol": "/x"}, 'Did you mean "spool"?'),
        ({"spool": "/dev/null/x"}, "cannot use the spool"),
        ({"runtime": "/gone.so"}, "/gone.so"),
    ],
)
def test_a_broken_site_leaves_the_job_running(cluster, setting, said):
    with cluster.site_settings(**setting):
        result = cluster.srun("--perflow", "sh", "-c", "echo ran$LD_PRELOAD; exit 4", code=4)
    assert result.stdout == "ran\n"
    assert said in result.stderr


def test_no_rank_of_the_sandbox_leaves_mpi_init_before_another_can_receive(cluster, apps):
    program = apps.build("late_start", "mpi/late_start.c", "-rdynamic", compiler="mpicc.openmpi")
    said = cluster.srun("-N2", "-n2", program).stdout
    if not (cluster.folder / "was_late").exists():
        pytest.skip("this Open MPI cannot be held up inside MPI_Init")
    assert said == "after it\n" * 2
