"""Each trouble of a script is found, and its healthy twin is left alone."""

import sys

import pytest

from harness.apps import line_of
from harness.interpreters import SCRIPTS, both_ways, python
from harness.steal import timed
from harness.user import needs_event, needs_two_cpus

TROUBLES = SCRIPTS / "troubles.py"
KINDS = {"interpreter", "gil", "starved", "imports", "garbage", "blas_threads"}

pytestmark = [pytest.mark.undisturbed, needs_event("task-clock")]


def found(user):
    return {kind: each for kind, each in user.findings().items() if kind in KINDS}


@both_ways
def test_a_function_that_is_bound_by_the_interpreter(user, spec):
    user.profile(python(), TROUBLES, "planted", 1.5, spec=spec)
    ((kind, finding),) = found(user).items()
    assert (kind, finding.function, finding.cost_s) == (
        "interpreter",
        "planted",
        timed(1.5, abs=0.2),
    )
    place = f"troubles.py:{line_of(TROUBLES, 'the planted line')}"
    first_screen = "\n".join(user.perflow("report").stdout.splitlines()[:30])
    assert f"planted ({place})" in first_screen


@both_ways
def test_threads_that_wait_for_the_gil(user, spec):
    user.profile(python(), TROUBLES, "gil", 3, spec=spec)
    finding = found(user)["gil"]
    assert (finding.function, finding.cost_s) == ("planted", timed(2, abs=0.6))
    assert "WAITING FOR THE GIL" in user.perflow("report").stdout


def test_garbage_collection(user):
    user.profile(python(), TROUBLES, "garbage", 1.5)
    ((kind, finding),) = found(user).items()
    assert (kind, finding.function) == ("garbage", "garbage.<locals>.planted")
    assert finding.cost_s == timed(1.5, abs=0.2)


def test_a_slow_import(user):
    (packages := user.folder / "lib/site-packages").mkdir(parents=True)
    text = "import time\ntime.sleep(0.5)\nwhile time.thread_time() < 1: sum(range(9999))"
    (packages / "sluggish.py").write_text(text)
    user.profile(python(), TROUBLES, "imports", 0)
    ((kind, finding),) = found(user).items()
    assert (kind, finding.cost_s) == ("imports", timed(1.5, abs=0.2))
    assert "most of all sluggish" in finding.message


@needs_two_cpus
@both_ways
def test_a_main_process_that_its_worker_starves(user, spec):
    user.profile(python(), TROUBLES, "starved", 3, spec=spec)
    finding = found(user)["starved"]
    assert (finding.function, finding.cost_s) == ("planted", timed(2.4, rel=0.3))


def test_a_main_process_that_only_collects_results_is_not_starved(user):
    user.profile(python(), TROUBLES, "pool", 1.5)
    assert set(found(user)) == {"interpreter"}


@needs_two_cpus
@pytest.mark.parametrize("is_limited", [False, True])
def test_blas_threads_in_each_worker(user, is_limited):
    limit = {"OPENBLAS_NUM_THREADS": 1 if is_limited else 2}
    user.profile(sys.executable, TROUBLES, "blas_threads", 2, env=limit)
    assert set(found(user)) == (set() if is_limited else {"blas_threads"})
