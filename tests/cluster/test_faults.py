"""Whatever fails around it, an automatic step says nothing, and ends as it would have."""

import io
import os
import re
import shutil
import sys
import time
from contextlib import contextmanager

import pytest
from elftools.elf.elffile import ELFFile

from harness.apps import need
from harness.cluster import ClusterUser, sandbox
from harness.faults import hung, memory_limit, tmpfs
from harness.user import needs_root, wait_until
from perflow.site.plugin import find_slurm


def assert_unharmed(auto, apps, *options):
    result = auto.srun(
        "--quiet", *options, "sh", "-c", f"{apps.split} 0.2; exit 4", code=4, timeout=40
    )
    assert result.stdout == "done\n"
    assert re.fullmatch(r"srun: error: n\d: task 0: Exited with exit code 4\n", result.stderr)


def waiting(auto):
    return list(auto.spool.glob("*/*/step.ended"))


def assert_delivered_once_by_the_timer(auto, runs=1):
    assert len(waiting(auto)) == runs
    timer = ["collect", *["--all-users"] * (os.geteuid() == 0)]
    wait_until(lambda: auto.perflow(*timer, code=None) and not waiting(auto))
    auto.perflow(*timer)
    assert auto.sql("select app, exit_code from runs") == [("split", 4)] * runs


def script(folder, text):
    path = folder / "python"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    "setting",
    [
        {"spool": "/dev/null/x"},
        {"runtime": "/gone.so"},
        {"mode": "sometimes"},
        {"auto_spec": "l1dmc"},
    ],
    ids=str,
)
def test_a_broken_setting_is_only_logged(auto, apps, setting):
    log = auto.config.parents[1] / "n1.log"
    before = log.read_text().count("perflow:")
    with auto.site_settings(**setting):
        assert_unharmed(auto, apps, "-w", "n1")
    assert log.read_text().count("perflow:") == before + 1
    assert auto.node_files() == []


@needs_root
@pytest.mark.parametrize("options", ["ro", "size=16k", "size=600k", "nr_inodes=6"])
def test_a_spool_that_is_read_only_or_fills(auto, apps, options):
    with tmpfs(auto.folder / "disk", f"mode=755,{options}") as disk:
        with auto.site_settings(spool=disk, auto_spec="freq=10000"):
            assert_unharmed(auto, apps)
        wait_until(lambda: not list(disk.glob("*/*/step.facts")))


@needs_root
@pytest.mark.parametrize("key", ["spool", "runtime", "kill_switch", "python"])
def test_a_file_system_that_hangs_costs_a_deadline(auto, apps, key):
    with hung(auto.folder / "disk") as disk, auto.site_settings(**{key: disk / "x"}):
        began = time.monotonic()
        assert_unharmed(auto, apps)
        assert time.monotonic() - began < 30  # Slurm drains a node at about 65


@contextmanager
def unwritable(store):
    store.touch()
    yield
    store.unlink()


@pytest.mark.parametrize(
    "fault",
    [
        unwritable,
        pytest.param(lambda store: tmpfs(store, "size=4k"), marks=needs_root, id="full"),
        pytest.param(hung, marks=needs_root),
    ],
)
def test_a_store_that_fails_delays_delivery(auto, apps, fault):
    ended = auto.folder / "ended"
    python = script(auto.folder, f'{sys.executable} "$@"; touch {ended}')
    with auto.site_settings(python=python), fault(auto.store):
        assert_unharmed(auto, apps)
        if fault is not hung:
            wait_until(ended.exists)
    wait_until(ended.exists)
    assert_delivered_once_by_the_timer(auto)


@pytest.mark.parametrize("text", ["exit 127", "kill -9 $$"])
def test_a_collector_that_is_missing_or_killed(auto, apps, text):
    with auto.site_settings(python=script(auto.folder, text)):
        assert_unharmed(auto, apps)
    assert_delivered_once_by_the_timer(auto)


def test_undelivered_spools_stay_within_their_cap(auto, apps):
    with auto.site_settings(python="/nonexistent", spool_user_mb=1), auto.counting() as outcomes:
        for _ in range(5):
            assert_unharmed(auto, apps)
        greedy = auto.srun("--perflow=freq=10000", apps.guests, "storm", 200)
    assert greedy.stdout == "200\n"
    assert outcomes["a"] >= 2
    files = list(auto.spool.glob("*/*/*"))
    auto.execute("sync", *files)  # which is when a sparse file gains its index
    assert sum(path.stat().st_blocks * 512 for path in files) <= 2**20
    with auto.site_settings(spool_user_mb=1), auto.counting() as outcomes:
        assert_unharmed(auto, apps)
    assert outcomes == {"c": 1}
    auto.perflow("collect")


@needs_root
@pytest.mark.parametrize(("mib", "code"), [(92, 0), (150, 137)])
def test_a_job_at_its_memory_limit(auto, apps, mib, code):
    with memory_limit(100 << 20) as enter:
        command = "sh", "-c", f"{enter}; exec {apps.crowd} 1 0.3 {mib}"
        for options in (["--perflow=off"], []):
            assert auto.srun(*options, *command, code=code).stdout == ""
    auto.settle()
    assert auto.row("select app, signal from runs") == ("crowd", code - 128 if code else None)


def test_a_plugin_for_another_slurm_release(user):
    with sandbox(user) as environment:
        cluster = ClusterUser(user.folder, environment)
        plugin = cluster.config.parents[1] / "lib/perflow/spank_perflow.so"
        major, minor = map(int, find_slurm().release.split("."))
        content = bytearray(plugin.read_bytes())
        elf = ELFFile(io.BytesIO(content))
        (symbol,) = elf.get_section_by_name(".dynsym").get_symbol_by_name("plugin_version")
        content[next(elf.address_offsets(symbol["st_value"])) + 2] -= 1
        plugin.with_suffix(".new").write_bytes(content)
        shutil.move(plugin.with_suffix(".new"), plugin)
        with cluster.site_settings(mode="auto"):
            assert cluster.srun("sh", "-c", "echo ran; exit 4", code=4).stdout == "ran\n"
            said = cluster.perflow("site", "check", code=1).stdout
        assert f"built for Slurm {major - 1}.{minor:02}" in said
        assert "drain" not in cluster.execute("sinfo", "-h", "-o", "%T").stdout


def test_after_a_reboot_the_timer_delivers_and_clears_up(auto, apps):
    with auto.site_settings(python="/nonexistent"):
        assert_unharmed(auto, apps)
    (ended,) = waiting(auto)
    ended.unlink()
    facts = ended.with_name("step.facts")
    # Long ago, by a process whose id is now that of a living one.
    facts.write_bytes(facts.read_bytes() + b"owner_pid=1\0started_ns=1000000000\0")
    remains = ended.parent.with_name("remains")
    remains.mkdir()
    os.utime(remains, (0, 0))
    auto.perflow("collect")
    assert not list(auto.spool.glob("*/*"))
    assert auto.value("select app from runs") == "split"


@needs_root
def test_a_collector_in_another_pid_namespace_leaves_a_running_step_alone(cluster):
    """As when the job itself runs a `perflow` command in a container."""
    inside = need("unshare"), "--pid", "--fork", "--mount-proc"
    if cluster.execute(*inside, "true", code=None).returncode:
        pytest.skip("this machine allows no pid namespace")
    script = '"$@" perflow collect; find store -name "*.parquet" 2>/dev/null; echo end'
    assert cluster.srun("--perflow", "sh", "-c", script, "sh", *inside).stdout == "end\n"
    assert cluster.sql("select state, lost_processes from runs") == [("COMPLETED", 0)]
