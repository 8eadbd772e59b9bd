"""A killed thread's last wait for a CPU, which only the observer saw."""

import pytest

from perflow.collect.timed_calls import OPEN_CALL, add_later_waiting

KNOWN = {"waiting_for_cpu_s": 2.5, "mpi_s": 4.0, "mpi_off_cpu_s": 3.5, "mpi_waiting_s": 2.25}


def test_it_belongs_to_the_call_that_the_thread_was_in():
    add_later_waiting(thread := KNOWN | {OPEN_CALL: "mpi"}, 3.25)
    assert (thread["mpi_waiting_s"], thread["mpi_off_cpu_s"]) == (3.0, 4.0)


@pytest.mark.parametrize(("call", "seen_s"), [(None, 3.25), ("mpi", 2.0), ("mpi", None)])
def test_nothing_changes_outside_a_call_or_without_news(call, seen_s):
    add_later_waiting(thread := KNOWN | {OPEN_CALL: call}, seen_s)
    assert thread == KNOWN | {OPEN_CALL: call}
