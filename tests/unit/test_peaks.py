"""What is left of the kernel's peak for a process, without its mapped files."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflow.collect.peaks import largest_process_bytes, without_files

MIB = 1 << 20
sizes = st.integers(0, 1 << 45)


def record(resident, files):
    return {"max_rss_bytes": resident, "file_bytes": files}


@pytest.mark.parametrize(
    ("peak", "seen", "needed"),
    [
        (300, [], 300),
        (300, [(4, 3)], 297),  # libraries do not grow
        (5000, [(1000, 1000)], 0),  # it went on reading a file
        (1264, [(2, 1), (264, 164)], 600),  # half of its data was in files
        (1000, [(1000, 400)], 600),
    ],
)
def test_known_shapes(peak, seen, needed):
    records = [record(resident * MIB, files * MIB) for resident, files in seen]
    assert without_files(peak * MIB, records) == needed * MIB


@pytest.mark.parametrize(("cgroup_peak", "needed"), [(None, 797), (900, 797), (20, 20)])
def test_no_process_needed_more_than_its_cgroup_held(cgroup_peak, needed):
    """A task reached 800 MiB after the last look, of its own memory or of a cached file."""
    observation = SimpleNamespace(processes=[record(4 * MIB, 3 * MIB)])
    tasks = [{"max_rss_bytes": 800 * MIB}]
    cgroup_bytes = cgroup_peak and cgroup_peak * MIB
    assert largest_process_bytes(observation, [], tasks, cgroup_bytes) == needed * MIB


@given(sizes, sizes, st.lists(st.builds(record, sizes, sizes), max_size=3))
def test_it_is_within_the_peak_and_grows_with_it(peak, more, records):
    assert 0 <= without_files(peak, records) <= peak
    assert without_files(peak, records) <= without_files(peak + more, records)
