"""What `perflow site check` says of the kernel's settings."""

import pytest

from perflow.site.checks import OK, WARNING, observer_checks


@pytest.mark.parametrize(("paranoid", "kernel"), [(2, "page faults"), (1, "in the kernel")])
def test_a_node_that_allows_the_observer_says_how_much_it_sees(paranoid, kernel):
    [check] = observer_checks(paranoid, 0, "freq=100")
    assert check.result == OK
    assert kernel in check.found


@pytest.mark.parametrize("paranoid", [3, 4, None])
@pytest.mark.parametrize(
    ("auto_spec", "offers_preload"), [("freq=100", True), ("preload", False), (None, False)]
)
def test_denied_perf_events_have_their_remedies(paranoid, auto_spec, offers_preload):
    [check] = observer_checks(paranoid, None, auto_spec)
    assert check.result == WARNING
    assert "perf_event_paranoid=2" in check.remedy
    assert ("`preload`" in check.remedy) == offers_preload


def test_yama_has_its_remedy():
    [check] = observer_checks(2, 1, None)
    assert (check.result, check.remedy) == (WARNING, "Run: sysctl kernel.yama.ptrace_scope=0")
