"""Under the real plugin, each of these programs does just what it does unprofiled."""

import glob
import os
import re
import shutil
import sys

import pytest

from harness.apps import SOURCES, need
from harness.user import can_count, wait_until


def library(pattern):
    found = glob.glob(f"/usr/lib/*/{pattern}")
    return found[0] if found else pytest.skip(f"{pattern} is not installed")


def stub_program(apps):
    stub = apps.build("libstranger.so", "mpi/stranger.c", "-shared", "-fPIC")
    return apps.build("libuser.so", "mpi/stranger.c", "-shared", "-fPIC", "-DPROGRAM", stub)


def under_perf(apps):
    if not can_count("task-clock"):
        pytest.skip("this machine cannot count task-clock")
    return [need("perf"), "record", "-qN", "-o", "/dev/null", "-e", "cpu-clock:u", apps.split, 0.2]


PYTHON = """import concurrent.futures as c, multiprocessing as m, subprocess, sys
print(m.get_context("fork").Pool(2).map(abs, range(-3, 0)), sum(range(10**7)))
print(*c.ThreadPoolExecutor(3).map(subprocess.getoutput, ["echo a", "exit 1"])); sys.exit(5)"""
GDB = "-q", "-batch", "-ex", "set print inferior-events off", "-ex", "run", "-return-child-result"

PROGRAMS = {
    "musl": lambda a, _: [a.build("split_musl", "split.c", compiler="musl-gcc"), 0.2],
    "weak probe for MPI": lambda a, _: [a.build("optional", "mpi/optional.c")],
    "dlsym probe for MPI": lambda a, _: [a.guests, "looks_for_mpi"],
    "private stub of MPI": lambda a, _: [a.guests, "loads_a_stub", stub_program(a)],
    "fork, vfork, spawn": lambda a, _: [a.guests, "storm", 100],
    "3,000 threads": lambda a, _: [a.guests, "threads"],
    "small stacks": lambda a, _: [a.guests, "stacks"],
    "timers": lambda a, _: [a.guests, "timers"],
    "a small signal stack": lambda a, _: [a.signal_stacks, "small"],
    "nested handlers": lambda a, _: [a.signal_stacks, "one_handler_in_another", "thread"],
    "seccomp": lambda a, _: [a.confined, "allow_list"],
    "sigwait": lambda a, _: [a.guests, "waits_for_signals"],
    "all descriptors": lambda a, _: [a.guests, "all_descriptors"],
    "closes descriptors": lambda a, _: [a.lives, "closes_everything"],
    "blocking calls": lambda a, _: [a.lives, "blocking_calls"],
    "dlopen": lambda a, _: [a.lives, "library_storm", a.library("first"), a.library("other")],
    "exceptions": lambda a, _: [a.build("names_cxx", "names.cpp")],
    "jemalloc": lambda a, _: preloading(library("libjemalloc.so.2"), a.guests, "threads"),
    "tcmalloc": lambda a, _: preloading(library("libtcmalloc_minimal.so.4"), a.guests, "storm", 20),
    "ASan": lambda a, _: [a.build("sanitized", "split.c", "-fsanitize=address"), 0.2, 2],
    "TSan": lambda a, _: ["setarch", "-R", a.build("tsan", "crowd.c", "-fsanitize=thread"), 2, 0.2],
    "Python": lambda *_: [sys.executable, "-c", PYTHON],
    "Go": lambda a, _: [a.go("preempt")],
    "Java": lambda *_: [need("java"), SOURCES / "Garbage.java"],
    "gdb": lambda a, _: [need("gdb"), *GDB, "--args", a.guests, "waits_for_signals"],
    "strace": lambda a, _: [need("strace"), "-fo", "/dev/null", a.guests, "timers"],
    "perf": lambda a, _: under_perf(a),
    "ulimit -f": lambda a, _: limited("-f 0", a),
    "ulimit -n": lambda a, _: limited("-n 4", a),
    "ulimit -v": lambda a, _: limited("-v 12000", a),
    "spool scribbled on": lambda a, _: [a.guests, "damages_its_spool", "0xab"],
    "perf events denied": lambda a, _: [a.deny_perf, a.split, 0.2],
}


def preloading(path, *command):
    return ["sh", "-c", f'LD_PRELOAD={path}:$LD_PRELOAD exec "$@"', "sh", *command]


def limited(limit, apps):
    return ["bash", "-c", f"ulimit {limit}; exec {apps.guests} timers"]


def assert_unchanged(auto, command, ways=([], ["--perflow=freq=10000,io,waits"])):
    def outcome(*options):
        result = auto.srun("--mpi=none", "--quiet", *options, *command, code=None)
        errors = re.sub(r"(?m)^srun: error: n\d:", "srun: error:", result.stderr)  # either node
        return result.returncode, re.sub(r"process \d+", "", result.stdout), errors

    plain = outcome("--perflow=off")
    assert plain[0] in (0, 5), plain
    for options in ways:
        assert outcome(*options) == plain
    auto.settle()
    assert len(auto.node_files()) == len(ways)


@pytest.mark.parametrize("name", PROGRAMS)
def test_automatically_and_at_10_khz(auto, apps, name):
    with auto.site_settings(spool_mb=4, auto_spec="preload"):
        assert_unchanged(auto, PROGRAMS[name](apps, auto))


def test_a_spool_that_is_cut_short(auto, apps):
    command = apps.guests, "damages_its_spool", "cut"
    with auto.site_settings(auto_spec="preload"):
        assert_unchanged(auto, command, ways=([], ["--perflow=freq=10000"]))


def narrow_program(*_):
    path = "/lib32/libc.so.6"  # which prints its version
    if not os.path.exists(path) or os.system(f"{path} >/dev/null 2>&1"):
        pytest.skip("this machine runs no 32-bit program")
    return [path]


def setuid_program(apps, user):
    if os.geteuid() != 0 or os.statvfs(user.folder).f_flag & os.ST_NOSUID:
        pytest.skip("a setuid program of another user's needs root, and a mount that allows it")
    path = shutil.copy(apps.split, user.folder)
    shutil.chown(path, "nobody")
    os.chmod(path, 0o4755)
    return [path, 0.1]


def container(_, user):
    """A real one, which has the system's programs and nothing of PerFlow's."""
    folders = [path for path in ("/usr", "/bin", "/lib", "/lib64") if os.path.exists(path)]
    command = [need("bwrap"), *(w for path in folders for w in ("--ro-bind", path, path))]
    if user.execute(*command, "true", code=None).returncode:
        pytest.skip("this machine allows no container")
    return [*command, "sh", "-c", "echo inside; exit 5"]


@pytest.mark.parametrize(
    ("make", "reasons"),
    [
        (lambda a, _: [a.build("static", "split.c", "-static"), 0.1], []),
        (setuid_program, ["setuid"]),
        (narrow_program, ["32-bit"]),
        (container, []),
        (lambda *given: ["sh", "-c", '"$@"; exit', "sh", *container(*given)], []),
    ],
    ids=["static", "setuid", "32-bit", "container", "container from a script"],
)
def test_a_program_that_takes_no_preload_is_silent_and_its_run_names_any_gap(
    auto, apps, make, reasons
):
    with auto.site_settings(auto_spec="preload"):
        assert_unchanged(auto, make(apps, auto), ways=[[]])
    assert auto.value("select omissions from runs") == reasons
    assert all(reason in auto.perflow("report").stdout for reason in reasons)


def test_a_daemon_outlives_its_step_and_spool(auto, apps):
    script = "until [ -e go ]; do sleep 0.05; done; /bin/echo alive >partial 2>&1; mv partial said"
    assert auto.srun("--perflow", apps.guests, "daemonizes", script).stderr == ""
    auto.settle()
    (auto.folder / "go").touch()
    wait_until((auto.folder / "said").exists)
    assert (auto.folder / "said").read_text() == "alive\n"


def test_removing_perflow_under_a_running_job(auto):
    libraries = shutil.copytree(
        auto.config.parents[1] / "lib/perflow", auto.folder / "lib", symlinks=True
    )
    with auto.site_settings(runtime=libraries / "libperflow_mpi_sampler.so"):
        result = auto.srun("--perflow", "sh", "-c", "echo $LD_PRELOAD; rm -r lib; /bin/echo after")
    assert (result.stdout.startswith(str(libraries)), result.stderr) == (True, "")


def test_a_preload_that_strays_from_its_job_writes_nothing(auto):
    script = "env -i LD_PRELOAD=$LD_PRELOAD /bin/cat /proc/self/maps"
    mapped = auto.srun("--perflow", "sh", "-c", script).stdout
    assert ("libperflow_mpi_sampler.so" in mapped, ".spool" in mapped) == (True, False)
