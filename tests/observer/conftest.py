import os

import pytest

from harness.observer import kernel_setting, without_privilege
from harness.user import can_count


@pytest.fixture(autouse=True)
def _may_look():
    if not can_count("task-clock") or (
        os.geteuid() == 0 and kernel_setting("perf_event_paranoid") > 2
    ):
        pytest.skip("this machine allows no perf event to an ordinary user")
    if kernel_setting("yama/ptrace_scope"):
        pytest.skip("this machine allows no reading of another process")


@pytest.fixture
def user(user):
    return without_privilege(user)
