"""A live comparison across a rebuild. ../troubles has each kind of change, off the clock."""

import json
import shutil

import pytest
from pytest import approx

from harness.steal import timed, timing
from harness.user import needs_two_cpus

pytestmark = [needs_two_cpus, pytest.mark.undisturbed]
INLINED = "-DHELPER=inline __attribute__((always_inline))", "-g0"


def profile(user, apps, *flags, spec="", **planted):
    built = apps.build(f"versions{len(flags)}", "versions.c", *flags, compiler="mpicc.mpich")
    shutil.copy(built, user.folder / "app")
    user.profile("./app", spec=spec, env=planted)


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
    assert (
        "such as 10%" in user.perflow("diff", "last", "last", "--fail-above", "10", code=2).stderr
    )
