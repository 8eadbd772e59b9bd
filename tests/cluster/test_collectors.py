"""A node's collectors stay within bounds, and no step keeps its timer failing."""

import json
import os
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness.apps import ROOT, need
from harness.faults import hung
from harness.user import needs_root, wait_until
from perflow.collect import node
from perflow.collect.delivery import deliver
from perflow.collect.turns import await_turn
from perflow.resources import runtime_library
from perflow.site.plugin import SHARED_SOURCES
from perflow.site.sweep import take_turns


def collectors(cluster):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if b"perflow.collect\0" + bytes(cluster.spool) in (process / "cmdline").read_bytes():
                found.append(process)
    return found


def left_step(cluster, *command, options=("--perflow",)):
    with cluster.site_settings(python="/nonexistent"):
        cluster.srun(*options, *command)
    (facts,) = cluster.spool.glob("*/*/step.facts")
    return facts.parent


def zero(path):
    """As ext4 leaves a file whose size reached the disk, and whose data did not."""
    path.write_bytes(bytes(path.stat().st_size))


@needs_root
def test_behind_a_hung_store_collectors_are_few_and_no_step_is_lost(auto):
    with auto.site_settings(collectors=1, collector_mb=600), hung(auto.store):
        auto.execute("salloc", "-Q", "sh", "-c", "for i in $(seq 12); do srun true; done")
        found = collectors(auto)
        assert len(found) == 9
        wait_until(lambda: any("libarrow" in (each / "maps").read_text() for each in found))
        assert sum("libarrow" in (each / "maps").read_text() for each in found) == 1
        assert {os.getpriority(os.PRIO_PROCESS, int(each.name)) for each in found} == {19}
        limits = {resource.prlimit(int(each.name), resource.RLIMIT_DATA)[0] for each in found}
        assert limits == {600 << 20}
    wait_until(lambda: not collectors(auto))
    auto.perflow("collect")
    assert auto.row("select count(*), count(distinct step_id) from runs") == (12, 12)


def two_tasks(cluster, second, before_python=":"):
    """Task 0 exits at once. Returns srun's result, and how many collectors were started."""
    (python := cluster.folder / "python").write_text(
        f'#!/bin/sh\necho >>{cluster.folder}/starts\n{before_python}\nexec {sys.executable} "$@"'
    )
    python.chmod(0o755)
    task = f'[ "$SLURM_PROCID" = 0 ] && exit; {second}'
    with cluster.site_settings(python=python):
        result = cluster.srun("--perflow", "-N1", "-n2", "sh", "-c", task)
    return result, len((cluster.folder / "starts").read_text())


def until(cluster, condition):
    return f"cd {cluster.folder}; until {condition}; do sleep 0.05; done"


def assert_stored_whole(cluster):
    assert not list(cluster.spool.glob("*/*/step.facts"))
    assert cluster.sql("select rank from ranks order by 1") == [(0,), (1,)]
    assert cluster.row("select clean_exit, len(parts) from runs") == (True, 1)


def test_the_collector_starts_at_the_first_exit_and_collects_after_the_last(cluster):
    # Python is held back until the step has ended, so that it cannot tire of waiting.
    ended = until(cluster, '[ -e "$4/step.ended" ]')
    result, starts = two_tasks(cluster, until(cluster, "[ -e starts ]"), ended)
    assert (starts, result.stderr) == (1, "")
    assert_stored_whole(cluster)


@pytest.mark.parametrize("first_does", ['{python} "$@"', "kill -KILL $$"], ids=["tires", "dies"])
def test_a_collector_that_started_too_early_is_replaced(cluster, apps, first_does):
    does = first_does.format(python=sys.executable)
    first = f"if [ $# = 10 ]; then echo $$ >{cluster.folder}/first; {does}; exit; fi"
    gone = until(cluster, "[ -s first ] && ! [ -e /proc/$(cat first)/fd/1 ]")
    result, starts = two_tasks(cluster, f"{gone}; {apps.split} 0.3", first)
    assert (starts, result.stderr) == (2, "")
    assert_stored_whole(cluster)
    assert "three_quarters" in cluster.perflow("report").stdout


def test_so_is_one_that_has_tired_but_not_yet_exited_as_the_step_ends(cluster):
    # The shell stays behind its Python, and so takes the byte that the plugin sends.
    first = f'{sys.executable} "$@"; touch {cluster.folder}/tired; head -c1 >/dev/null; exit'
    second = until(cluster, "[ -e tired ]")
    result, starts = two_tasks(cluster, second, f"if [ $# = 10 ]; then {first}; fi")
    assert (starts, result.stderr) == (2, "")
    assert_stored_whole(cluster)


def test_and_one_that_has_tired_while_it_waits_for_its_turn(cluster):
    first = f"[ $# != 10 ] || echo $$ >{cluster.folder}/first"
    tired = until(cluster, "[ -s first ] && [ /proc/$(cat first)/fd/0 -ef /dev/null ]")
    starts = cluster.folder / "starts"
    cluster.spool.mkdir(0o755, exist_ok=True)
    (cluster.spool / "collectors.lock").touch(0o600)
    with cluster.site_settings(collectors=1), ThreadPoolExecutor(1) as pool:
        with (cluster.spool / "collectors.lock").open("w") as lock:
            await_turn(lock.fileno(), 1)
            step = pool.submit(two_tasks, cluster, tired, first)
            wait_until(lambda: starts.exists() and len(starts.read_text()) == 2)
        assert step.result()[0].stderr == ""
    assert_stored_whole(cluster)


def test_what_stops_an_early_collector_is_told_to_the_user(cluster):
    cluster.store.touch()
    result, _ = two_tasks(cluster, ":")
    assert "is not in the store yet" in result.stderr
    cluster.store.unlink()
    cluster.perflow("collect")
    assert_stored_whole(cluster)


@needs_root
def test_an_early_collector_behind_a_hung_store_costs_only_the_deadline(cluster):
    with cluster.site_settings(collect_seconds=2), hung(cluster.store):
        result, _ = two_tasks(cluster, ":")
    assert "longer than the site allows" in result.stderr
    wait_until(lambda: not collectors(cluster))
    cluster.perflow("collect")
    assert_stored_whole(cluster)


@pytest.mark.parametrize("exits", ["before its file is read", "between two reads"])
def test_a_brief_process_exits_while_its_step_is_collected(auto, apps, monkeypatch, exits):
    """As the srun that an mpirun starts does, when that mpirun ends the job's script."""
    with auto.site_settings(auto_spec="preload"):
        folder = left_step(auto, apps.split, 0.2, options=())
    inherited = {"LD_PRELOAD": runtime_library(), "PERFLOW_SPOOL_DIR": folder}
    read_images = node.read_images
    with auto.start(apps.guests, "lingers", env=inherited, stdin=subprocess.PIPE) as orphan:

        def read_and_let_it_exit(paths):
            assert any(path.name.startswith(f"{orphan.pid}-") for path in paths)
            found = read_images(paths) if exits == "between two reads" else None
            orphan.communicate()
            return found or read_images(paths)

        orphan.stdout.readline()
        monkeypatch.setattr(node, "read_images", read_and_let_it_exit)
        assert len(deliver(folder)) == 1
    assert (orphan.returncode, folder.exists()) == (0, False)
    assert auto.row("select lost_processes, coalesce(brief_processes, 0) from runs") == (0, 0)
    assert auto.value("select count(*) from processes where pid = ?", orphan.pid) == 1


@pytest.mark.parametrize(("made", "lost"), [("during the step", 1), ("after it", 0)])
def test_an_empty_spool_file_is_a_loss_unless_it_is_just_being_made(cluster, made, lost):
    before_ns = time.time_ns()
    folder = left_step(cluster, "true")
    (folder / f"99-{time.time_ns() if made == 'after it' else before_ns:x}.spool").touch()
    cluster.perflow("collect")
    assert cluster.value("select lost_processes from runs") == lost


def test_a_step_whose_facts_read_as_zeros_keeps_its_samples(cluster, apps):
    folder = left_step(cluster, apps.split, 0.5)
    zero(folder / "step.facts")
    cluster.perflow("collect")
    assert not folder.exists()
    job, omissions = cluster.row("select job_id, omissions from runs")
    assert (job, omissions) == (int(folder.name.split(".")[0]), ["facts_lost"])
    assert "three_quarters" in cluster.perflow("report").stdout


def test_a_step_that_is_all_zeros_is_set_aside_and_then_removed(cluster, apps):
    folder = left_step(cluster, apps.split, 0.1)
    for path in folder.iterdir():
        zero(path)
    assert "set aside" in cluster.perflow("collect").stderr
    aside = folder.parent / "aside" / folder.name
    assert (aside / "step.facts").exists()
    assert "set aside" not in cluster.perflow("collect").stderr
    os.utime(aside, (0, 0))
    cluster.perflow("collect")
    assert list(folder.parent.iterdir()) == []


@needs_root
def test_a_collector_that_dies_with_the_jobs_pid_namespace_is_replaced(user, apps):
    need("srun")
    if subprocess.run(["unshare", "--pid", "--fork", "true"]).returncode:
        pytest.skip("this machine allows no pid namespace")
    sources = [*ROOT.glob("spank/*.c"), *(ROOT / "runtime" / name for name in SHARED_SOURCES)]
    host = apps.build("plain_spank_host", "spank_host.c", f"-I{ROOT}/runtime", *sources)
    (slow := user.folder / "python").write_text(f'#!/bin/sh\nsleep 2\nexec {sys.executable} "$@"')
    slow.chmod(0o755)
    (user.folder / "conf").write_text(
        f"runtime = {runtime_library()}\npython = {slow}\nslurm_bin = /nonexistent\n"
        f"spool = {user.folder}/spool\ncollect_seconds = 1\n"
    )
    user.execute(host, f"config={user.folder}/conf", "freq=100", "true", env={"HOST_CONTAINS": 1})
    wait_until(lambda: not list(user.folder.glob("spool/*/*/step.facts")))
    assert user.value("select count(*) from runs") == 1


def test_one_users_slow_work_does_not_hold_up_the_others():
    turns, others_are_served = [], threading.Event()

    def work(user):
        turns.append(user)
        if user == 0:
            return not others_are_served.wait(30)
        if min(turns.count(other) for other in (1, 2, 3)) >= 3:
            others_are_served.set()
        return True

    assert take_turns([0, 1, 2, 3], work, at_once=2, again_s=0.02) == 1
    assert turns.count(0) == 1


@pytest.mark.parametrize("cpu", ["Nehalem", "max,-avx2"])
def test_a_cpu_that_duckdb_cannot_run_on_is_named(cluster, cpu):
    if os.uname().machine != "x86_64":
        pytest.skip("it is x86-64's assembly")
    cluster.store.mkdir(mode=0o700)
    emulated = "env", "-u", "OPENBLAS_CORETYPE", need("qemu-x86_64"), "-cpu", cpu, sys.executable
    result = cluster.execute(*emulated, "-m", "perflow", "sql", "select 42", code=None)
    if result.returncode == 0:  # a build for any CPU
        assert "42" in result.stdout
        return
    assert (result.returncode, "lacks AVX2 or BMI2" in result.stderr) == (1, True)
    options = "--no-step", "--format=json"
    checks = cluster.execute(
        *emulated, "-m", "perflow", "site", "check", *options, code=None
    ).stdout
    assert "lacks AVX2" in json.dumps(json.loads(checks))
