"""Every thread of every process is sampled, and none of them can tell."""

import os
import signal
import subprocess
import sys

import pytest

from harness.apps import compile_app, need
from harness.steal import timed
from harness.user import needs_root, wait_until


def near(seconds):
    return timed(seconds, rel=0.15, abs=0.02)


def test_through_fork_exec_spawn_and_vfork(user, apps):
    user.profile(apps.lives, "family")
    assert user.sql(
        "select process_id, parent_id, rank, ending, user_s from processes order by 1"
    ) == [
        (0, None, 0, "exit", near(0.2)),
        (1, 0, 0, "exec", near(0.2)),
        (2, 1, 0, "exit", near(0.3)),
        (3, 0, 0, "exit", near(0.3)),
    ]
    query = """select process_id, frames[-1], sum(cpu_s) s from stacks
        group by all having s > 0.05 order by 1"""
    assert user.sql(query) == [
        (0, "in_parent", near(0.2)),
        (1, "in_child", near(0.2)),
        (2, "after_exec", near(0.3)),
        (3, "after_exec", near(0.3)),
    ]


def test_a_library_that_takes_another_s_place_gets_its_own_samples(user, apps):
    result = user.profile(apps.lives, "libraries", apps.library("first"), apps.library("other"))
    assert result.stdout == "same address\n"
    seconds = user.self_seconds()
    assert (seconds["first"], seconds["other"]) == (near(0.1), near(0.3))


def test_threads_that_load_and_unload_at_10_khz(user, apps):
    libraries = apps.library("first"), apps.library("other")
    user.profile(apps.lives, "library_storm", *libraries, spec="freq=10000")
    seconds = user.self_seconds()
    # `first` is loaded as often, and returns at once.
    assert seconds["other"] > 20 * seconds.get("first", 0)


@pytest.mark.parametrize("case", ["c11_thread", "main_thread_leaves"])
def test_other_kinds_of_thread(user, apps, case):
    user.profile(apps.lives, case)
    assert user.self_seconds()["in_thread"] == near(0.2)
    assert user.complete_share() > 0.98


def test_a_thread_that_a_library_s_constructor_starts(user, apps):
    library = apps.library("before_main", "-DEARLY_THREAD")
    program = compile_app("split.c", user.folder / "early", "-Wl,--no-as-needed", library)
    user.profile(program, 0)
    assert user.self_seconds()["before_main"] == near(0.2)
    assert user.self_seconds()["start_thread"] == near(0.1)
    assert user.complete_share() > 0.98


def test_openmp_threads(user, apps):
    user.profile(apps.build("openmp", "openmp.c", "-fopenmp"))
    query = """select thread, category, sum(cpu_s) from stacks where frames[-1] = 'share'
        group by all order by 1"""
    assert user.sql(query) == [(thread, "compute", near(0.2)) for thread in range(3)]


def test_threads_that_block_every_signal(user, apps):
    user.profile(apps.lives, "all_blocked")
    seconds = user.self_seconds()
    assert (seconds["in_parent"], seconds["in_thread"]) == (near(0.2), near(0.2))


def test_a_program_with_its_own_sigurg_handler(user, apps):
    user.profile(apps.lives, "own_handler")
    seconds = user.self_seconds()
    assert (seconds["early"], seconds["late"]) == (near(0.15), near(0.15))


def test_go_loses_none_of_the_signals_that_it_stops_threads_with(user, apps):
    result = user.profile("timeout", "-s", "KILL", 60, apps.go("preempt"), spec="freq=10000")
    assert result.stdout == "done\n"
    assert any(name.startswith("main.main") for name in user.self_seconds())


def test_sampling_resumes_after_every_descriptor_is_closed(user, apps):
    user.profile(apps.lives, "closes_everything")
    assert user.self_seconds()["late"] == near(0.8)


@pytest.mark.parametrize("spec", ["freq=10000", "context-switches", "page-faults"])
def test_blocking_calls_are_never_interrupted(user, apps, spec):
    user.profile(apps.lives, "blocking_calls", spec=spec)
    assert user.value("select samples from runs") > 0


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGABRT])
def test_a_crash_keeps_the_samples_up_to_it(user, apps, number):
    user.profile(apps.lives, "dies", int(number), code=128 + number)
    assert user.row("select clean_exit, signal, exit_code, state from runs") == (
        False,
        number,
        None,
        "FAILED",
    )
    assert user.self_seconds()["late"] == near(0.2)
    assert user.value("select user_s from ranks") == timed(0.6, abs=0.12)


def test_a_crash_behind_a_wrapper_is_not_clean(user, apps):
    user.profile("sh", "-c", f"{apps.lives} dies 11; exit $?", code=139)
    assert user.row("select app, clean_exit, signal from runs") == ("lives", False, 11)


def test_a_failure_is_a_clean_exit(user):
    user.profile("sh", "-c", "exit 3", code=3)
    assert user.row("select clean_exit, exit_code, state from runs") == (True, 3, "FAILED")


def test_a_signal_to_perflow_run_reaches_the_command(user, apps):
    with user.start("perflow", "run", "--", apps.lives, "dies") as process:
        assert process.stdout.readline() == "working\n"
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert user.row("select signal, clean_exit from runs") == (signal.SIGTERM, False)


def test_the_next_command_recovers_a_run_whose_perflow_was_killed(user, apps):
    with user.start("perflow", "run", "--", apps.lives, "dies", process_group=0) as process:
        assert process.stdout.readline() == "working\n"
        assert "lives" not in user.perflow("list").stdout
        os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: "lives" in user.perflow("list").stdout)
    assert user.value("select clean_exit from runs") is False
    assert user.self_seconds()["early"] == near(0.4)


def test_where_nothing_can_sample_a_static_program_the_report_says_why(user, apps):
    user.prefix = (apps.deny_perf,)
    assert user.profile(apps.build("static", "split.c", "-static"), 0.1).stdout == "done\n"
    assert user.row("select app, ranks, samples, state from runs") == ("static", 1, 0, "COMPLETED")
    assert "linked statically" in user.perflow("report").stdout


def test_a_musl_program(user, apps):
    program = apps.build("split_musl", "split.c", compiler="musl-gcc")
    assert user.profile(program, 0.3, 2).stdout == "done\n"
    assert user.self_seconds()["three_quarters"] == near(0.45)


def test_under_address_sanitizer(user, apps):
    program = apps.build("sanitized", "split.c", "-fsanitize=address")
    assert user.profile(program, 0.3, 2).stdout == "done\n"
    assert (
        user.value("select count(distinct thread) from stacks where frames[-1] = 'one_quarter'")
        == 2
    )


@pytest.mark.parametrize("limit", ["-f 0", "-f 2000", "-v 100000"])
def test_under_tight_limits(user, apps, limit):
    result = user.profile("sh", "-c", f"ulimit {limit}; exec {apps.split} 0.2")
    assert result.stdout == "done\n"
    query = "select has_runtime from processes where exe like '%split'"
    assert user.value(query) == (limit != "-f 0")


@needs_root
def test_a_full_disk_loses_samples_and_not_the_program(user, apps):
    if subprocess.run([need("unshare"), "--mount", "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")
    script = f"""mount -t tmpfs -o size={32 * os.sysconf("SC_PAGESIZE")} none $TMPDIR
        perflow run -e freq=10000 -- {apps.split} 1"""
    assert user.execute("unshare", "--mount", "sh", "-ec", script).stdout == "done\n"
    samples, lost = user.row("select samples, lost_samples from runs")
    assert samples > 0
    assert lost > 0
    assert "samples were lost" in user.perflow("report").stdout


def test_a_thread_that_is_named_late_and_never_ends_has_its_name(user):
    script = """import ctypes, threading, time
def work():
    for name, until in ((b"early", 0.1), (b"late", 0.6)):
        ctypes.CDLL(None).prctl(15, name)  # PR_SET_NAME
        while time.thread_time() < until: sum(range(9999))
    done.set()
    time.sleep(99)
done = threading.Event()
threading.Thread(target=work, daemon=True).start()
done.wait()"""
    user.profile(sys.executable, "-S", "-c", script)
    assert user.value("select name from threads where thread = 1") == "late"
