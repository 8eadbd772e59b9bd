"""Grouped sums, whether or not their keys fit in one number."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from perflow.model.sums import sum_by

KEYS = st.integers(-3, 3) | st.integers(-(1 << 63), (1 << 63) - 1) | st.integers(0, 1 << 21)


@given(st.lists(st.tuples(KEYS, KEYS, KEYS, st.integers(0, 99)), min_size=1))
def test_they_are_those_of_a_counter_in_the_order_of_their_keys(rows):
    expected = Counter()
    for *key, value in rows:
        expected[tuple(key)] += value
    columns = np.array(rows, np.int64).T
    keys, (sums,) = sum_by(columns[:3], columns[3:])
    found = zip(map(tuple, keys.T.tolist()), sums.tolist(), strict=True)
    assert list(found) == sorted(expected.items())
