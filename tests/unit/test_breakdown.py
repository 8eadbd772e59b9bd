"""The split of a rank's time, the sharing of pauses, and whom to blame."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from perflow.model.attribution import responsible_function
from perflow.model.busiest import representatives, split_busiest
from perflow.model.categories import CATEGORIES
from perflow.process.thread_overlap import idle_shares
from perflow.process.thread_shares import ThreadSeconds, most_together
from perflow.process.time_breakdown import rank_time, thread_time
from perflow.text import format_cpus, parse_cpus

TIMES = [f"{part}_{n}" for part in ("mpi", "io") for n in ("s", "off_cpu_s", "waiting_s")]


def one_thread(elapsed_s, sampled, **row):
    zeros = dict.fromkeys(CATEGORIES, 0.0)
    row = dict.fromkeys([*TIMES, "user_s", "system_s", "waiting_for_cpu_s"], 0.0) | row
    thread = thread_time(row, ThreadSeconds(zeros | sampled, zeros | sampled, zeros))
    return rank_time({"rank": 0, "elapsed_s": elapsed_s}, [thread], elapsed_s, 1, 0)


@pytest.mark.parametrize("slowdown", [1, 3])
def test_workers_that_wait_for_each_other_do_not_fill_their_cores(slowdown):
    """On two cores, one works for 6 s, and three for 1 s each. Others may take the cores too."""
    zeros = dict.fromkeys(CATEGORIES, 0.0)

    def worker(work_s, share_s, waiting_s):
        row = dict.fromkeys(TIMES, 0.0) | {"user_s": work_s, "system_s": 0.0}
        row["waiting_for_cpu_s"] = (work_s + waiting_s) * slowdown - work_s
        seconds = ThreadSeconds(zeros | {"compute": work_s}, zeros | {"compute": share_s}, zeros)
        return thread_time(row, seconds)

    workers = [worker(6, 5.5, 1), *[worker(1, 0.5, 1)] * 3]
    rank = rank_time({"rank": 0, "elapsed_s": 7 * slowdown}, workers, 7 * slowdown, 2, 0)
    assert replace(rank, cores=2, is_crowded=True).useful_s == approx(
        (4.5 * slowdown, 6 * slowdown)
    )


@pytest.mark.parametrize(
    ("masks", "most"), [([[0], [0], [0]], 1), ([[0], [1, 2]], 3), ([[0], None], None), ([], None)]
)
def test_no_more_threads_run_together_than_they_have_cpus(masks, most):
    never_ran = {"cpus": [7], "user_s": 0.0}
    assert most_together([never_ran, *({"cpus": each, "user_s": 1.0} for each in masks)]) == most


def test_each_part_of_a_known_thread():
    rank = one_thread(
        20,
        {"compute": 4, "mpi": 2},
        user_s=6.5,
        system_s=3,
        waiting_for_cpu_s=1,
        mpi_s=6,
        mpi_off_cpu_s=3,
        io_s=2,
        io_off_cpu_s=1.5,
    )
    assert rank.parts == {
        **{"compute_s": 4, "mpi_s": 6, "gpu_s": 0, "spin_s": 0, "io_s": 2, "system_s": 1.5},
        **{"waiting_for_cpu_s": 1, "blocked_s": 5, "unexplained_s": 0.5},
    }
    assert (rank.kernel_s, rank.asleep_s) == (3, 9.5)


def test_what_was_not_measured_is_unexplained_and_not_blocked():
    rank = one_thread(10, {"compute": 4}, user_s=4, waiting_for_cpu_s=None)
    assert (rank.parts["blocked_s"], rank.parts["unexplained_s"]) == (0, 6)


seconds = st.floats(0, 10)


@given(
    st.fixed_dictionaries(dict.fromkeys(CATEGORIES, seconds)),
    st.fixed_dictionaries(dict.fromkeys([*TIMES, "user_s", "system_s"], seconds)),
    seconds,
)
def test_no_part_is_negative_whatever_the_kernel_says(sampled, row, more_s):
    elapsed_s = sum(sampled.values()) + more_s + 0.01
    parts = one_thread(elapsed_s, sampled, **row).parts
    assert min(parts.values()) > -1e-9
    assert sum(parts.values()) == approx(elapsed_s)


spans = st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=2).map(sorted), max_size=6)


@given(spans.filter(bool), spans)
def test_pauses_share_only_the_moments_in_which_nothing_ran(pauses, running):
    expected = [0.0] * len(pauses)
    for moment in range(30):
        paused = [n for n, (start, end) in enumerate(pauses) if start <= moment < end]
        if not any(start <= moment < end for start, end in running):
            for n in paused:
                expected[n] += 1 / len(paused)
    arrays = (np.array(each, np.int64).reshape(-1, 2).T for each in (pauses, running))
    assert idle_shares(*arrays).tolist() == approx(expected)


@pytest.mark.parametrize(
    ("paths", "sign", "blamed"),
    [
        ({"main step solve": 6.5, "main step pack": 3.5}, 0, ("step", 10)),
        ({"main step solve": 7.5, "main step pack": 2.5}, 0, ("solve", 7.5)),
        ({"main solve": 5, "main pack": 5}, 0, ("solve", 5)),
        ({"main": 5}, 0, ("main", 5)),
        ({"main solve": 2, "main pack": -5}, 0, ("pack", -5)),
        ({"main solve": 2, "main pack": -5}, 1, ("solve", 2)),
        ({"main pack": -5}, 1, None),
    ],
)
def test_the_function_to_blame(paths, sign, blamed):
    by_path = {tuple(path.split()): spent_s for path, spent_s in paths.items()}
    assert responsible_function(by_path, sign=sign) == blamed


@given(st.lists(seconds, min_size=1, max_size=200))
def test_the_busiest_ranks_are_never_none_and_all_above_the_rest(times):
    busiest, rest = split_busiest(times, float)
    assert sorted(busiest + rest) == sorted(times)
    assert min(busiest) > max(rest, default=-1)
    assert 1 <= len(representatives(range(len(times)))) <= 64


@given(st.frozensets(st.integers(0, 40)))
def test_a_list_of_cpus_reads_back(cpus):
    assert parse_cpus(format_cpus(cpus)) == cpus
