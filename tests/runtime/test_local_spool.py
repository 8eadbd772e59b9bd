"""`perflow run` keeps its run, whatever the command does to TMPDIR and whoever else looks there."""

import subprocess

import pytest

from harness.apps import need
from harness.steal import timed
from harness.user import needs_root


@pytest.mark.parametrize(
    "tidy", ['rm -rf "$TMPDIR"/*', 'find "$TMPDIR" -mindepth 1 -delete', 'rm -rf "$TMPDIR"']
)
def test_a_command_that_empties_its_tmpdir(user, apps, tidy):
    user.profile("sh", "-c", f"{apps.split} 0.2; {tidy}; {apps.frames} recursion 3; exit 3", code=3)
    # On a busy machine, the tidying program can delete its own file before that has been opened.
    assert user.row("select exit_code, lost_processes from runs") in ((3, 0), (3, 1))
    assert user.self_seconds()["three_quarters"] == timed(0.15, abs=0.04)
    assert "leaf" in user.self_seconds()


def unshared(*options):
    if subprocess.run([need("unshare"), *options, "true"]).returncode:
        pytest.skip("this machine allows no such namespace")
    return "unshare", *options


def assert_not_delivered_by(user, collect):
    script = "echo started; read -r _"
    with user.start("perflow", "run", "--", "sh", "-c", script, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "started\n"
        collect()
        assert not list(user.store.glob("*/nodes/*"))
        process.communicate("\n")
    assert user.sql("select state from runs") == [("COMPLETED",)]


@needs_root
def test_a_collector_in_another_pid_namespace_leaves_a_running_command_alone(user):
    prefix = unshared("--pid", "--fork", "--mount-proc")
    assert_not_delivered_by(user, lambda: user.execute(*prefix, "perflow", "collect"))


@needs_root
def test_so_does_one_on_another_host_that_sees_none_of_its_locks(user):
    prefix = unshared("--pid", "--fork", "--mount-proc", "--uts")
    script = """echo 00000000-0000-0000-0000-000000000000 >boot_id; cp -a tmp shared
        mount --bind boot_id /proc/sys/kernel/random/boot_id; hostname other
        TMPDIR=$PWD/shared perflow collect"""
    assert_not_delivered_by(user, lambda: user.execute(*prefix, "sh", "-ec", script))
