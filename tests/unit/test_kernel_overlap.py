"""Sharing moments with threads that were in the kernel."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from perflow.process.kernel_overlap import KernelOverlap, Lives, fill_gaps
from perflow.process.thread_overlap import shares

START_US = 1_800_000_000 * 10**6


def divided(*timelines):
    """Each is a thread's milliseconds: u in user mode, k in the kernel, and . asleep.

    The result is each thread's milliseconds of wall time in user mode, and then in the kernel.
    """
    samples = [(n, t + 1) for n, own in enumerate(timelines) for t, c in enumerate(own) if c == "u"]
    threads, ends = np.array(samples).T
    ends, weights, count = START_US + ends * 1000, np.full(len(ends), 1000), len(timelines)
    lives = Lives(
        np.full(count, START_US),
        np.array([START_US + len(own) * 1000 for own in timelines]),
        np.array([own.count("k") * 1000.0 for own in timelines]),
    )
    shared = shares(ends, weights)
    if not (overlap := KernelOverlap.find(threads, ends, weights, shared, lives)):
        return None
    reduced = overlap.reduce(shared, np.ones(len(ends), bool))
    in_kernel = overlap.kernel_shares * lives.in_kernel
    return np.concatenate([np.bincount(threads, reduced, count), in_kernel]) / 1000


def test_a_thread_in_the_kernel_takes_half_of_another_s_moments():
    assert divided("u" * 1000, "kkkkkkkkku" * 100) == approx([500, 50, 0, 450])


def test_so_does_one_without_any_sample():
    assert divided("u" * 1000, "k" * 1000) == approx([500, 0, 0, 500])


def test_a_sleep_of_the_whole_rank_makes_no_room_for_the_kernel():
    asleep = "." * 1000
    found = divided(asleep + "u" * 1000, asleep + "kkkkkkkkku" * 100)
    assert found == approx([500, 50, 0, 450], abs=10)


def test_a_serial_phase_gives_up_nothing_to_a_later_one_in_the_kernel():
    found = divided("u" * 5000 + "k" * 1000, *["." * 5000 + "k" * 1000] * 3)
    assert found == approx([5000, 0, 0, 0, 250, 250, 250, 250])


def test_threads_that_take_turns_give_up_nothing():
    assert divided("ku.." * 500, "..ku" * 500) is None
    assert divided("k" * 1000 + "." * 1000, "." * 1000 + "u" * 1000) is None


@given(st.lists(st.text("uk.", min_size=1, max_size=40), min_size=1, max_size=5))
def test_the_shares_fit_into_the_rank_s_life_and_each_thread_s_own_time(timelines):
    timelines = ["u" + timelines[0], *timelines[1:]]
    if (found := divided(*timelines)) is not None:
        own = np.array([each.count(state) for state in "uk" for each in timelines])
        assert found.sum() <= max(map(len, timelines)) + 0.1
        assert ((found >= own / len(timelines) - 1e-6) & (found <= own + 1e-6)).all()


@given(st.lists(st.integers(0, 10**7), min_size=1), st.floats(0, 10**8))
def test_gaps_are_filled_to_one_level(gaps, total):
    gaps = np.array(gaps)
    filled = fill_gaps(gaps, total)
    assert filled.sum() == approx(min(total, gaps.sum()), abs=len(gaps))
    assert ((filled == gaps) | ((filled < gaps) & (filled == filled.max()))).all()
