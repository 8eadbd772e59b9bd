"""A run is blamed for its own waiting only if its further threads ran enough to cause it."""

from types import SimpleNamespace

import pytest

from perflow.findings.cores import _Bursts, _crowd_in_bursts


@pytest.mark.parametrize(
    ("third_s", "crowd_and_cost"),
    [(0.18, (3, 0.28 / 3)), (0.001, (0, 0))],
    ids=["worker", "helper"],
)
def test_a_third_thread_on_two_cpus(third_s, crowd_and_cost):
    bursts = _Bursts(full_s=0.7, waited_s=0.28, waiters_s=[0.83, 0.83, third_s])
    run = SimpleNamespace(query=lambda *_, **__: [bursts])
    assert _crowd_in_bursts(run, [SimpleNamespace(host="n1", rank=0)], 2) == crowd_and_cost
