from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from perflow.analysis.compare.budget import Budget
from perflow.analysis.compare.causes import find_causes
from perflow.analysis.compare.change_points import find_change_points, slope_of

seconds = st.floats(0, 100)
frames = st.lists(st.sampled_from(["main", "a", "b", "c"]), min_size=1, max_size=4).map(tuple)


def budget(paths, items=None):
    return Budget(sum(paths.values()) + sum((items or {}).values()), items or {}, paths, 0.001)


budgets = st.builds(
    budget,
    st.dictionaries(frames, seconds, max_size=6),
    st.dictionaries(st.sampled_from([("io", "I/O"), ("imbalance", "imbalance")]), seconds),
)
groups = st.lists(budgets, min_size=1, max_size=3)


@given(groups, groups)
def test_causes_add_up_and_none_is_counted_twice(a, b):
    causes = find_causes(a, b)
    means = [sum(each.elapsed_s for each in side) / len(side) for side in (a, b)]
    assert sum(cause.delta_s for cause in causes) == approx(means[1] - means[0], abs=1e-6)
    assert min(causes[-1].a_s, causes[-1].b_s) > -1e-6


@given(groups)
def test_a_group_does_not_differ_from_itself(group):
    assert [cause.kind for cause in find_causes(group, group)] == ["noise"]


def named(a, b):
    sides = ([budget({tuple(path.split()): s for path, s in side.items()})] for side in (a, b))
    return [(cause.name, cause.delta_s) for cause in find_causes(*sides)[:-1]]


def test_a_function_with_several_callers_is_one_cause():
    before = {f"main step {caller} dot": 1 for caller in "abc"} | {"main step other": 5}
    assert named(before, before | {f"main step {c} dot": 2 for c in "abc"}) == [("dot", 3)]


def test_changes_that_cancel_are_both_named():
    before = {"main step a": 5, "main step b": 5}
    assert named(before, {"main step a": 8, "main step b": 3}) == [("a", 3), ("b", -2)]


def test_a_new_function_is_named_and_an_inlined_one_is_no_change():
    before = {"main step": 1, "main step helper": 5}
    assert named(before, {"main step": 6}) == []
    assert named(before, before | {"main step checkpoint": 4}) == [("checkpoint", 4)]


@given(
    st.integers(3, 30),
    st.integers(3, 30),
    st.sampled_from([0.7, 1.2, 3]),
    st.randoms(use_true_random=False),
)
def test_a_step_is_found_at_its_first_run(before, after, factor, random):
    series = [level * random.uniform(99, 101) for level in [1] * before + [factor] * after]
    assert find_change_points(series) == [before]


@given(st.lists(st.floats(98, 102), min_size=5, max_size=40), st.data())
def test_noise_and_one_odd_run_are_no_step(series, data):
    series[data.draw(st.integers(0, len(series) - 1))] *= 3
    assert find_change_points(series) == []


def test_several_steps_and_a_trend():
    assert find_change_points([10] * 5 + [20] * 4 + [15] * 6) == [5, 9]
    assert slope_of([10, 11, 12, 90, 14, 15, 16]) == approx(1)
