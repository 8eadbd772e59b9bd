"""The program's signals, handlers and signal stacks work as they do unprofiled."""

import platform
import sys

import pytest

STACK_CASES = (
    *("small", "unmapped", "nearly_full", "none_set", "overflow"),
    *("one_handler_in_another", "queries", "registers"),
)


@pytest.mark.parametrize("where", ["main", "thread"])
@pytest.mark.parametrize("case", STACK_CASES)
def test_signal_stacks(user, apps, case, where):
    user.assert_unchanged(apps.signal_stacks, case, where, spec="freq=5000")
    assert user.self_seconds()["work"] > 0.1
    assert user.value("select omissions from runs") == []


def test_the_runtime_steps_aside_for_a_stack_that_disarms_itself(user, apps):
    user.assert_unchanged(apps.signal_stacks, "autodisarm")
    assert user.value("select omissions from runs") == ["signal_stack"]
    assert "set a signal stack" in user.perflow("report").stdout


def test_a_program_that_has_the_cpu_check_alignment(user, apps):
    """HotSpot turns the check on for a moment, as it starts."""
    if platform.machine() != "x86_64":
        pytest.skip("it is x86-64's assembly")
    program = apps.build("alignment_check", "alignment_check.c")
    assert user.assert_unchanged(program).stdout.split() == ["1", "1", "1"]
    assert user.self_seconds()["work"] > 0.1


def outcomes(result):
    return dict(line.split() for line in result.stdout.splitlines())


@pytest.mark.parametrize("spec", ["", "io"])
def test_an_overflow_inside_a_system_call_does_not_interrupt_it(user, apps, spec):
    calls = outcomes(user.assert_unchanged(apps.skid, "sample", spec=spec))
    assert (calls["poll"], calls["nanosleep"], set(calls.values())) == ("whole", "whole", {"whole"})
    assert ("instruction" in calls) == (platform.machine() == "x86_64")


def test_a_sigurg_that_the_program_ignores_interrupts_none_of_libc_s_calls(user, apps):
    calls = outcomes(user.profile(apps.skid, "sigurg", code=None))
    calls.pop("instruction", None)  # a bare call has no wrapper that knows its time limit
    assert (len(calls), set(calls.values())) == (18, {"whole"})


def test_the_program_s_own_signals_still_interrupt_its_calls(user, apps):
    calls = outcomes(user.assert_unchanged(apps.skid, "handled", code=1))
    assert set(calls.values()) == {"interrupted"}


WARNED = """import os, signal, sys, threading
def leave(*_):
    sys.exit(print("checkpoint"))
signal.signal(signal.SIGURG, leave)
sum(range(10**7))
threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGURG)).start()
os.read(os.pipe()[0], 1)"""


def test_a_handler_of_sigurg_ends_a_wait(user):
    """As for a job that asks to be warned with `sbatch --signal=URG`."""
    result = user.assert_unchanged(sys.executable, "-c", WARNED, timeout=30)
    assert result.stdout == "checkpoint\n"
    assert user.value("select samples from runs") > 50
