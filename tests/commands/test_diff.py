"""A change that is planted in a program is the first cause, and is told from the others."""

import json
import os
import shutil

import pytest
from pytest import approx

from harness.mpi import mpirun
from harness.steal import stolen_s, timed, timing
from harness.user import needs_two_cpus

pytestmark = [needs_two_cpus, pytest.mark.undisturbed]
INLINED = "-DHELPER=inline __attribute__((always_inline))", "-g0"


def profile(user, apps, *flags, ranks=1, spec="", wrapper=(), **planted):
    built = apps.build(f"versions{len(flags)}", "versions.c", *flags, compiler="mpicc.mpich")
    shutil.copy(built, user.folder / "app")
    launcher = mpirun("mpich", ranks) if ranks > 1 else wrapper
    user.profile(*launcher, "./app", spec=spec, env=planted)


def diff(user, a="last~1", b="last"):
    result = json.loads(user.perflow("diff", a, b, "--format=json").stdout)
    assert sum(cause["delta_s"] for cause in result["causes"]) == approx(result["delta_s"])
    return result


def first_cause(user):
    cause = diff(user)["causes"][0]
    return cause["kind"], cause["function"] or cause["name"], cause["delta_s"]


def test_a_slower_function_in_a_rebuilt_program(user, apps):
    profile(user, apps)
    profile(user, apps, *INLINED, spec="freq=300", SLOWER=0.8, OMP_PLACES="cores")
    with timing():
        assert first_cause(user) == ("function", "solve", timed(0.8, rel=0.15))
    result = diff(user)
    with timing():
        assert [cause["name"] for cause in result["causes"] if cause["kind"] == "function"] == [
            "solve"
        ]
    changes = {(change["kind"], change["name"]): change["b"] for change in result["changes"]}
    assert changes.keys() == {
        ("build", "app"),
        ("environment", "OMP_PLACES"),
        ("run", "requested_hz"),
    }
    assert diff(user, "last", "last~1")["causes"][0]["delta_s"] == timed(-0.8, rel=0.15)

    assert "solve" in user.perflow("diff", "last~1", "last", "--fail-above", "10%", code=3).stdout
    user.perflow("diff", "last~1", "last", "--fail-above", "5s")
    user.perflow("diff", "last", "last~1", "--fail-above", "0%")
    assert (
        "such as 10%" in user.perflow("diff", "last", "last", "--fail-above", "10", code=2).stderr
    )


@pytest.mark.parametrize(
    ("planted", "ranks", "kind", "name"),
    [
        ("SPREAD", 1, "function", "sweep"),
        ("UNEVEN", 2, "imbalance", "solve"),
        ("SLEEP", 2, "blocked", "blocked"),
    ],
)
def test_each_kind_of_change(user, apps, planted, ranks, kind, name):
    profile(user, apps, ranks=ranks)
    profile(user, apps, ranks=ranks, **{planted: 1})
    with timing():
        assert first_cause(user) == (kind, name, timed(1, rel=0.15))
        assert diff(user)["causes"][0]["ranks"] == ([1] if kind == "imbalance" else [])


def test_a_stray_process_on_the_core(user, apps):
    pinned = "taskset", "-c", min(os.sched_getaffinity(0))
    profile(user, apps, wrapper=pinned)
    with user.start(*pinned, apps.crowd, 1, 100) as stray:
        try:
            profile(user, apps, wrapper=pinned)
        finally:
            stray.kill()
    with timing():
        assert first_cause(user) == ("waiting_for_cpu", "waiting for a CPU", timed(1.25, rel=0.15))


def test_two_runs_of_one_binary_differ_by_noise(user, apps):
    before_s = stolen_s()
    profile(user, apps)
    profile(user, apps)
    taken_s = stolen_s() - before_s
    result = diff(user)
    # Time that a virtual machine's host takes is a real change, and reads as blocked.
    causes = [c for c in result["causes"] if c["kind"] != "blocked" or abs(c["delta_s"]) > taken_s]
    with timing():
        assert ([cause["kind"] for cause in causes], result["changes"]) == (["noise"], [])


def test_a_group_s_own_spread_is_noise(user):
    for seconds in (0.1, 0.3, 0.5):
        user.profile("sleep", seconds, spec="tag=baseline")
    user.profile("sleep", 0.6)
    result = diff(user, "tag:baseline", "last")
    assert (len(result["a"]["run_ids"]), result["delta_s"]) == (3, timed(0.3, abs=0.05))
    with timing():
        assert [cause["kind"] for cause in result["causes"]] == ["noise"]
        assert diff(user, "last~2", "last")["causes"][0]["kind"] == "blocked"
