"""The harness retries only a missed timing, says so, and lets no unlisted skip pass in CI."""

import os
import subprocess
import sys

import pytest

from harness.apps import ROOT

# The host takes STOLEN of a CPU and daemons DAEMONS, and `attempt()` counts from 1.
PRELUDE = """
import itertools, pytest
from harness import steal
from harness.steal import timed, timing
from harness.user import User
steal.meter = lambda taken_s: lambda: STOLEN if taken_s is steal.stolen_s else DAEMONS
attempt = itertools.count(1).__next__
def test_it(tmp_path):
    """


def run_test(folder, body, *options, stolen=0.05, daemons=0):
    prelude = PRELUDE.replace("STOLEN", str(stolen)).replace("DAEMONS", str(daemons))
    (folder / "test_it.py").write_text(prelude + body)
    plugins = "-p", "harness.steal", "-p", "harness.skips"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--basetemp=temporary", *plugins, *options],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    return result.stdout.splitlines()[-1].split()[1], result.stdout.count("RETRIED test_it.py")


@pytest.mark.parametrize(
    ("body", "stolen", "outcome", "retries"),
    [
        ("assert (0, attempt()) == (0, timed(3, abs=0.1))", 0.05, "passed", 2),
        ("with timing(): assert attempt() > 1", 0.05, "passed", 1),
        ("assert attempt() == timed(2, abs=0.1)", 0, "failed", 0),
        ("assert attempt() == timed(9, abs=0.1)", 0.05, "failed", 2),
        ("assert attempt() == timed(9, abs=0.1)", 0.5, "skipped", 2),
        ("assert attempt() == pytest.approx(2, abs=0.1)", 0.5, "failed", 0),
        ("assert None == timed(2, abs=0.1)", 0.5, "failed", 0),
        ("with timing(): User(tmp_path).execute('sh', '-c', 'kill -SEGV $$')", 0.5, "failed", 0),
    ],
)
def test_only_a_timing_that_is_missed_under_steal_is_retried(
    tmp_path, body, stolen, outcome, retries
):
    assert run_test(tmp_path, body, stolen=stolen) == (outcome, retries)


@pytest.mark.parametrize(("attempt", "result"), [(2, ("passed", 1)), (9, ("failed", 2))])
def test_a_busy_daemon_is_a_reason_to_retry_and_never_to_skip(tmp_path, attempt, result):
    body = f"assert attempt() == timed({attempt}, abs=0.1)"
    assert run_test(tmp_path, body, stolen=0, daemons=0.5) == result


def test_a_worker_s_retry_is_reported(tmp_path):
    assert run_test(tmp_path, "assert attempt() == timed(2)", "-n1") == ("passed", 1)


@pytest.mark.parametrize(
    ("reason", "outcome"), [("gdb is not installed", "failed"), ("it needs root", "skipped")]
)
def test_a_skip_must_be_listed(tmp_path, reason, outcome):
    assert run_test(tmp_path, f"pytest.skip({reason!r})", "--strict-skips") == (outcome, 0)
