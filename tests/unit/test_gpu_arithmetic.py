"""A GPU's idle seconds are all placed, and a spool's nonsense does not reach a table."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflow.collect.gpus import _mean
from perflow.process.gpu_idle import GpuTimeline, _fit, _Rank

SHARES = st.floats(0, 1)
LENGTHS = st.floats(0.1, 100)


@given(st.lists(st.tuples(LENGTHS, SHARES), min_size=1), st.lists(SHARES), SHARES, SHARES)
def test_idle_time_is_the_same_on_any_grid(intervals, cuts, first, last):
    starts = np.cumsum([0, *(length for length, _ in intervals)])
    rows = [
        {"time_s": start, "interval_s": length, "busy_fraction": busy}
        for start, (length, busy) in zip(starts, intervals, strict=False)
    ]
    gpu = GpuTimeline(rows, tuple(sorted([first * starts[-1], last * starts[-1]])), [], [])
    idle = gpu.idle_in(np.unique([0, 1, *cuts]) * starts[-1])
    assert idle.min() >= -1e-9
    assert idle.sum() == pytest.approx(sum(s * (1 - busy) for s, busy in intervals), abs=1e-6)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.floats(0, 2))),
    st.lists(SHARES, min_size=3, max_size=3),
    st.lists(LENGTHS, max_size=3),
)
def test_every_idle_second_goes_to_a_path_or_to_none(samples, idle_s, sleeps):
    paths, intervals = (np.array([each[n] for each in samples], np.int64) for n in (0, 1))
    running_s, left_s = _fit(intervals, np.array([each[2] for each in samples]), np.ones(3))
    assert np.bincount(intervals, running_s, 3) + left_s == pytest.approx([1] * 3)
    walls = [{"path_id": 9, "state": "blocked", "wait": "file", "wall_s": s} for s in sleeps]
    rows = _Rank(paths, intervals, running_s, left_s, walls).explain(np.array(idle_s), walls)
    assert sum(row["idle_s"] for row in rows) == pytest.approx(sum(idle_s), abs=1e-9)


@given(st.floats(), st.floats())
def test_a_share_is_one_or_is_unknown(total, known_s):
    share = _mean(total, known_s, 1)
    assert share is None or (math.isfinite(share) and 0 <= share <= 1)
