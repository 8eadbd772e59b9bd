"""A thread in the kernel gets its share of the moments in which another has samples."""

import pytest
from pytest import approx

from harness.steal import timing
from harness.user import needs_event, needs_two_cpus

pytestmark = [pytest.mark.undisturbed, needs_two_cpus, needs_event("task-clock")]

# The wall seconds of `compute`, and those in which no thread ran.
CASES = {"faults": (0.75, 0), "calls": (0.75, 0), "after sleep": (0.75, 1.5), "phases": (1.5, 0)}


@pytest.mark.parametrize("spec", ["preload", "nopreload"])
@pytest.mark.parametrize("case", CASES)
def test_the_stacks_and_the_verdict_share_the_time_alike(user, apps, case, spec):
    user.profile(apps.build("beside_kernel", "beside_kernel.c"), case, spec=spec)
    summed = "select coalesce(sum(wall_s), 0) from wall_stacks where "
    ((system_s, blocked_s),) = user.sql("select system_s, blocked_s from verdicts")
    with timing():
        computing_s = user.value(summed + "list_contains(frames, 'compute')")
        assert (computing_s, blocked_s) == approx(CASES[case], abs=0.15)
        assert user.value(summed + "state = 'system'") == approx(system_s, abs=0.15)


def test_its_page_faults_are_a_finding(user, apps):
    user.profile(apps.build("beside_kernel", "beside_kernel.c"), "faults")
    with timing():
        message = user.value("select message from findings where kind = 'page_faults'")
        assert "in touch_pages" in message
