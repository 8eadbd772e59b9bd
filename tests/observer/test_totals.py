"""Every process is in the totals, and the node's memory is the job's true need."""

import os
import re
import signal
import subprocess
import time

import pytest
from pytest import approx

from harness.observer import observers_of
from harness.steal import timed
from harness.user import wait_until

MIB = 1 << 20


@pytest.mark.parametrize("spec", ["", "nopreload"])
def test_they_agree_with_the_kernel_s(user, apps, spec):
    script = f"""{apps.guests} storm 300; {apps.split} 0.4
        dd if=/dev/zero of=/dev/null bs=1M count=200 status=none; times"""
    said = user.profile("bash", "-c", script, spec=spec).stdout
    kernel_s = sum(map(float, re.findall(r"0m([\d.]+)s", said)))
    for query in (
        "select user_s + system_s from ranks",
        "select sum(user_s + system_s) from programs",
        "select sum(cpu_s) from node_usage",
    ):
        assert user.value(query) == approx(kernel_s, abs=0.05, rel=0.03), query
    for table in ("programs", "node_usage"):
        assert user.value(f"select sum(bytes_written) from {table}") == approx(200 * MIB, rel=0.01)
    assert user.value("select bytes_written from programs where program = 'bash'") < MIB
    query = """select parse_filename(parent.exe) from processes child
        join processes parent on child.parent_id = parent.process_id
        where child.exe like '%split'"""
    assert user.sql(query) == [("bash",)]


@pytest.mark.parametrize("spec", ["", "nopreload"])
def test_shared_pages_count_once_and_cached_files_not_at_all(user, apps, spec):
    user.profile(apps.unseen, "shares_memory", spec=spec)
    for query in (
        "select peak_memory_bytes from hosts",
        "select max(memory_bytes) from node_usage",
    ):
        assert user.value(query) == approx(160 * MIB, abs=15 * MIB), query


def until_unwatched(user, script):
    """Runs a script whose observer is stopped for all but its first second."""
    with user.start("perflow", "run", "-e", "nopreload", "--", "sh", "-c", script) as process:
        (observer,) = wait_until(lambda: observers_of(user.folder))
        time.sleep(1)
        os.kill(observer, signal.SIGSTOP)
        assert process.wait() == 0


@pytest.mark.parametrize("script", ["exec {} last_peak 300", "{} last_peak 300; true"])
def test_a_peak_that_the_observer_missed_is_the_kernel_s(user, apps, script):
    until_unwatched(user, script.format(apps.unseen))
    for query in ("select peak_memory_bytes from hosts", "select max_rss_bytes from ranks"):
        assert user.value(query) == approx(300 * MIB, abs=10 * MIB), query
    if script.startswith("exec"):
        assert user.value("select max(max_rss_bytes) from processes") > 295 * MIB


def test_a_small_program_is_not_given_the_memory_of_what_started_it(user):
    user.profile("sleep", 0.3, spec="nopreload")
    assert user.value("select max_rss_bytes from ranks") < 5 * MIB


@pytest.mark.undisturbed
def test_a_stop_is_told_apart_and_blamed_on_nobody(user, apps):
    script = f"echo $$; exec {apps.split} 0.7"
    with user.start("perflow", "run", "--", "sh", "-c", script) as process:
        pid = int(process.stdout.readline())
        time.sleep(0.2)
        os.kill(pid, signal.SIGSTOP)
        began = time.monotonic()
        time.sleep(2)
        stopped_s = time.monotonic() - began
        os.kill(pid, signal.SIGCONT)
        process.wait()
    assert user.row("select suspended_s, elapsed_s from runs") == (
        timed(stopped_s, abs=0.2),
        timed(0.8, abs=0.4),
    )
    assert user.value("select blocked_s from verdicts") == timed(0, abs=0.15)
    assert not {"blocked", "sleep", "hang"} & set(user.findings())


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_without_its_observer_a_run_keeps_its_totals_and_says_so(user, apps, fault):
    with user.start("perflow", "run", "-e", "nopreload", "--", apps.split, 1.5) as process:
        (observer,) = wait_until(lambda: observers_of(user.folder))
        time.sleep(0.2)
        os.kill(observer, fault)
        assert (process.communicate()[0], process.returncode) == ("done\n", 0)
    assert observers_of(user.folder) == []
    assert user.value("select omissions from runs") == ["observer_lost"]
    assert user.value("select user_s + system_s from ranks") == timed(1.5, abs=0.1)
    assert user.value("select blocked_s from verdicts") < 0.1


def test_a_stopped_observer_dies_with_whatever_started_it(user):
    with user.start(
        "perflow", "run", "--", "sh", "-c", "read line", stdin=subprocess.PIPE
    ) as process:
        (observer,) = wait_until(lambda: observers_of(user.folder))
        wait_until(lambda: list(user.folder.glob("tmp/*/*/*.observer")))
        os.kill(observer, signal.SIGSTOP)
        process.kill()
    wait_until(lambda: not observers_of(user.folder))
