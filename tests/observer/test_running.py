"""Stacks of running threads that have no runtime in them, and the names of their binaries."""

import os
import shutil
import sys

import pytest

from harness.apps import need
from harness.steal import timed, timing

# On a loaded machine the observer's budget buys too few looks for programs as brief as these.
pytestmark = pytest.mark.undisturbed


def seconds_in(user, function):
    return user.value(
        "select coalesce(sum(total_s), 0) from functions where function = ?", function
    )


def in_bubblewrap(user, program):
    """The program is only inside, at a path that does not exist outside."""
    folders = [path for path in ("/usr", "/bin", "/lib", "/lib64") if os.path.exists(path)]
    command = [need("bwrap"), "--unshare-all", "--clearenv"]
    command += [word for path in folders for word in ("--ro-bind", path, path)]
    if user.execute(*command, "true", code=None).returncode:
        pytest.skip("this machine allows no container")
    return [*command, "--ro-bind", program, "/opt/inside/split", "/opt/inside/split"]


WAYS = {
    "nopreload": lambda apps, _: [apps.split],
    "static": lambda apps, _: [apps.build("static", "split.c", "-static")],
    "static, after an exec": lambda apps, _: ["env", apps.build("static", "split.c", "-static")],
    "static, in a script": lambda apps, _: [
        "sh",
        "-c",
        '"$@"; true',
        "-",
        apps.build("static", "split.c", "-static"),
    ],
    "no environment": lambda apps, _: ["env", "-i", apps.split],
    "container": lambda apps, user: in_bubblewrap(user, apps.split),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_known_split(user, apps, way):
    user.prefix = () if way == "container" else user.prefix  # root needs its rights to make one
    user.profile(*WAYS[way](apps, user), 1, spec=way if way == "nopreload" else "")
    assert user.splits("rank") == [(0, timed(75, abs=6))]
    assert user.row("select app in ('split', 'static'), state, omissions from runs") == (
        True,
        "COMPLETED",
        [],
    )
    assert user.value("select user_s + system_s from ranks") == timed(1, abs=0.08)
    assert seconds_in(user, "work") == timed(1, abs=0.1)
    assert user.complete_share() > 0.99
    user.assert_parts_add_up()


def test_a_thread_with_the_runtime_is_not_counted_twice(user, apps):
    user.profile(apps.split, 0.5, 2)
    assert seconds_in(user, "work") == timed(1, abs=0.05)
    assert user.sql("select thread from threads order by 1") == [(0,), (1,)]
    assert user.row("select count(*), bool_and(has_runtime) from processes") == (1, True)


@pytest.mark.parametrize("case", ["clone_child", "raw_fork"])
def test_a_child_that_no_fork_made_is_sampled_and_leaves_its_parent_s_books_alone(user, apps, case):
    user.profile(apps.build("unseen_heap", "unseen.c", "-fno-builtin"), case, spec="heap")
    assert seconds_in(user, "hidden") == timed(0.5, abs=0.07)
    assert user.value("select max(heap_peak_bytes) from processes") == pytest.approx(
        10 << 20, rel=0.01
    )
    assert user.sql("select process_id from processes where parent_id > process_id") == []


def test_a_frame_that_is_larger_than_the_copy_of_the_stack(user, apps):
    user.profile(apps.unseen, "deep", spec="nopreload")
    query = """select sum(cpu_s) from stacks
        where list_has_all(frames, ['main', 'large_frame', 'hidden'])"""
    assert user.value(query) == timed(0.5, abs=0.06)


@pytest.mark.parametrize("spec", ["", "nopreload"])
@pytest.mark.parametrize("how", ["memfd", "unlink"])
def test_a_library_without_a_name_keeps_its_functions(user, apps, how, spec):
    user.profile(apps.unseen, "unpacked", how, apps.library("first"), spec=spec)
    assert seconds_in(user, "entry") == timed(0.5, abs=0.07)
    # Of a file that nothing can open, only the exported names are left, and none is used wrongly.
    assert seconds_in(user, "first") == timed(0.5 if how == "memfd" else 0, abs=0.07)
    assert seconds_in(user, "innocent_neighbour") == 0


@pytest.mark.parametrize("spec", ["", "nopreload"])
@pytest.mark.parametrize(
    "afterwards", ["rm a", "ln -f a b", "cp /bin/true b; mv b a", "cp /bin/true a"]
)
def test_a_program_that_changes_before_the_step_ends(user, apps, afterwards, spec):
    shutil.copy(apps.build("no_id", "split.c", "-Wl,--build-id=none"), user.folder / "a")
    user.profile("sh", "-c", f"./a 0.5; {afterwards}", spec=spec)
    assert seconds_in(user, "work") == timed(0.5, abs=0.07)


def test_events_are_counted_and_placed(user, apps):
    user.profile(apps.waits, "faults", 0.7, spec="nopreload,page-faults,task-clock")
    counts = dict(user.sql("select event, value from counters"))
    spent_s = user.value("select user_s + system_s from ranks")
    assert counts["task-clock"] / 1e9 == timed(spent_s, rel=0.15)
    query = """select total_value from function_events
        where function = 'planted' and event = 'page-faults'"""
    assert user.value(query) == timed(counts["page-faults"], rel=0.15)


def test_a_thread_that_is_switched_very_often_is_sampled_one_sample_at_a_time(user):
    script = """import os
a, b = os.pipe(), os.pipe()
ours, theirs = (a, b) if os.fork() else (b, a)
os.write(theirs[1], b"x")
for _ in range(40_000):
    os.read(ours[0], 1), sum(range(2000)), os.write(theirs[1], b"x")"""
    cpu = min(os.sched_getaffinity(0))
    user.profile("taskset", "-c", cpu, sys.executable, "-S", "-c", script, spec="nopreload")
    with timing():
        assert user.value("select sample_hz from runs") < 600
        assert 0.7 < user.sampled_over_user_time() < 1.1


def test_no_samples_are_lost_when_the_observer_s_looks_become_rare(user, apps):
    user.profile(apps.build("idle_crowd", "idle_crowd.c"), spec="nopreload")
    assert seconds_in(user, "work") == timed(2.5, abs=0.15)


def test_the_observer_goes_on_where_the_runtime_steps_aside(user):
    script = """import ctypes
ctypes.CDLL(None).prctl(26, 2)  # PR_SET_TSC: reading the CPU's clock faults
sum(range(40_000_000))
ctypes.CDLL(None)._exit(0)"""
    if os.uname().machine != "x86_64":
        pytest.skip("only x86-64 can turn its clock off")
    user.profile(sys.executable, "-S", "-c", script)
    assert user.value("select omissions from runs") == ["no_clock"]
    assert user.sampled_over_user_time() == timed(1, abs=0.15)


def test_without_perf_events_the_rest_is_recorded_and_the_gap_named(user, apps):
    user.prefix = (*user.prefix, apps.deny_perf)
    user.profile(apps.waits, "sleep", 0.5, spec="nopreload")
    assert user.row("select omissions, samples from runs") == (["no_perf"], 0)
    assert user.row("select unexplained_s, blocked_s from verdicts") == (
        timed(0.3, abs=0.05),
        timed(0.5, abs=0.05),
    )
    assert "denies perf events" in user.perflow("report").stdout


def test_a_process_that_refuses_to_be_read_is_counted_and_named(user, apps):
    user.profile(apps.unseen, "not_dumpable", spec="nopreload")
    assert user.value("select omissions from runs") == ["no_reads"]
    assert user.value("select user_s + system_s from ranks") == timed(0.5, abs=0.06)
