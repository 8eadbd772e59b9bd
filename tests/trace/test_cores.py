"""Scheduling on simulated cores, and keeping them even."""

import gzip
import os
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflow.trace.engine import Pass
from perflow.trace.files import thread_files
from perflow.trace.results import schedule_of
from perflow.trace.settings import AnalysisSettings

INTERVAL = 100_000
STEP = b"\x0a\x00\x04\x00" + (0x1000).to_bytes(8, "little")


def call(microseconds, may_block=True):
    return [(28, 2, 5000), (28, 25, 202), *[(28, 26, 0)] * may_block, (28, 2, 5000 + microseconds)]


def schedule(traces, folder, cores, **more):
    return traces.analyze(folder, ("schedule",), workers=cores, on_cores=True, **more).schedule


def test_threads_take_turns_of_a_quantum(traces):
    (core,) = schedule(traces, traces.write(STEP * 1000, STEP * 250), 1, quantum=100).per_core
    # 1 2 1 2 1 2 1, and the second's last turn ends by itself.
    assert (core.instructions, core.idle, core.switches, core.preemptions) == (1250, 0, 6, 5)


def test_an_instruction_keeps_its_accesses_when_its_turn_ends(traces):
    threads = [[(10, 4, 0x1000), (0, 8, address), (1, 8, address)] * 50 for address in (0, 2**20)]
    reuse = traces.analyze(traces.write(*threads), on_cores=True, quantum=1).reuse
    assert reuse.histogram.tolist() == [[0, 100, 100], [1, 99, 0], [2, 98, 98]]


@pytest.mark.parametrize(
    ("records", "more", "idle"),
    [
        (call(1000), {}, 100_000),
        (call(599), {}, 0),
        (call(599), {"block_threshold_us": 10, "block_scale": 2}, 1198),
        (call(1000, may_block=False), {}, 0),
        (call(2**63), {}, 2_500_000),
        (call(2**40), {"max_block": 7}, 7),
        (call(-1000), {}, 0),
        ([*call(0)[:3], (10, 4, 0), (28, 2, 9000)], {}, 0),
    ],
)
def test_a_long_call_that_may_block_does(traces, records, more, idle):
    found = schedule(traces, traces.write(STEP * 10 + traces.pack(records) + STEP * 10), 1, **more)
    assert (found.idle, found.per_core[0].blocks) == (idle, idle > 0)


def test_without_timestamps_around_calls_each_blocks_briefly(traces):
    folder = traces.write(STEP + traces.pack([(28, 26, 0)]) + STEP, version=5)
    assert schedule(traces, folder, 1).idle == 60_000


def test_another_thread_runs_while_one_is_blocked(traces):
    folder = traces.write(STEP * 10 + traces.pack(call(1000)) + STEP * 10, STEP * 30_000)
    found = schedule(traces, folder, 1)
    assert (found.idle, found.switches) == (70_000, 2)


def test_a_thread_that_wakes_behind_another_moves_to_an_idle_core(traces):
    waits = STEP + traces.pack(call(4000)) + STEP * 10
    folder = traces.write(waits, STEP * 150_000, STEP * 900_000)
    found = schedule(traces, folder, 2, max_load_imbalance=1)
    assert [(c.instructions, c.migrations) for c in found.per_core] == [(900_001, 0), (150_010, 1)]


def test_spare_cores_idle_for_as_long_as_the_others_work(traces):
    found = schedule(traces, traces.write(STEP * 350_000), 3)
    assert [(core.instructions, core.idle) for core in found.per_core] == [
        (350_000, 0), (0, 350_000), (0, 350_000),
    ]  # fmt: skip


def test_the_calls_of_a_real_trace_block(traces, real):
    found = schedule(traces, real("threadsig"), 4)
    assert found.instructions == 650_576
    assert sum(core.blocks for core in found.per_core) == 12  # counted with numpy
    assert schedule(traces, real("threadsig"), 1, block_threshold_us=10**9).idle == 0


class Slowed(Pass):
    """Its first worker goes on only when the other is eight times as far, or has stopped."""

    def __init__(self, files, settings):
        super().__init__(files, settings)
        self.read = [0, 0]
        self.seen = []

    def next_block(self, worker, thread):
        while worker == 0 and self.activity(1)[1] and self.read[1] < 8 * (self.read[0] + INTERVAL):
            time.sleep(0.0005)
        block = super().next_block(worker, thread)
        if worker == 1 and self.activity(0)[1]:  # at the end it idles, which is activity too
            self.seen.append((self.read[1], self.read[0]))
        self.read[worker] += len(block) // len(STEP)
        return block


@pytest.fixture(scope="module")
def many(traces):
    folder, body = traces.folder(), gzip.compress(STEP * 250_000)
    for tid in range(1, 61):
        empty = traces.thread([], tid)
        data = gzip.compress(empty[:36]) + body + gzip.compress(empty[36:])
        (folder / f"{tid}.trace.gz").write_bytes(data)
    return thread_files(folder)


def slowed(files, ratio):
    work = Slowed(
        files, AnalysisSettings(("schedule",), 2, on_cores=True, max_load_imbalance=ratio)
    )
    found = schedule_of(work.run())
    assert found.instructions == 15_000_000
    return found, work.seen


@pytest.mark.parametrize("ratio", [3.0, 2.5, 2.0, 1.1, 1.0])
def test_a_slowed_worker_holds_the_other_to_the_ratio(many, ratio):
    found, seen = slowed(many, ratio)
    slow, fast = found.per_core
    # As the files were read, whatever the balancer says of itself. A thread has 5 other records.
    assert len(seen) > 100
    assert all(ahead <= ratio * behind + INTERVAL + 5 * 60 for ahead, behind in seen)
    assert 0.9 * ratio < fast.instructions / slow.instructions
    assert found.imbalance <= ratio + INTERVAL / (slow.instructions + slow.idle)
    assert 0.95 * ratio < found.peak_imbalance <= ratio
    assert fast.balancing_waits > 20


def test_without_balancing_it_runs_away(many):
    found, _ = slowed(many, 0)
    slow, fast = found.per_core
    assert min(found.peak_imbalance, fast.instructions / slow.instructions) > 3
    # If the slow one happens to run out of threads first, it idles until the other's end.
    assert found.imbalance > 3 or slow.instructions + slow.idle == fast.instructions
    assert found.balancing_waits == 0


WORK = st.lists(st.tuples(st.integers(0, 120_000), st.integers(0, 6000)), max_size=4)


@settings(max_examples=40)
@given(
    st.lists(WORK, min_size=1, max_size=7),
    st.integers(1, 9),
    st.sampled_from([0, 1, 1.1, 2.5]),
    st.sampled_from([777, 100_000, 10**7]),
)
def test_any_schedule_ends_with_everything_run_once(traces, threads, cores, ratio, quantum):
    folder = traces.write(
        *(b"".join(STEP * n + traces.pack(call(us)) for n, us in work) for work in threads)
    )
    found = schedule(traces, folder, cores, max_load_imbalance=ratio, quantum=quantum)
    for path in folder.iterdir():
        path.unlink()
    assert found.instructions == sum(n for work in threads for n, _ in work)
    calls = [[us for _, us in work if us >= 600] for work in threads]
    assert sum(core.blocks for core in found.per_core) == sum(map(len, calls))
    activities = [core.instructions + core.idle for core in found.per_core]
    assert not ratio or max(activities) <= ratio * min(activities) + INTERVAL


def test_far_more_workers_than_cpus_finish(many):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        settings = AnalysisSettings(
            ("cache",), 200, on_cores=True, max_load_imbalance=1, quantum=30_000
        )
        found = schedule_of(Pass(many, settings).run())
    finally:
        os.sched_setaffinity(0, allowed)
    assert found.instructions == 15_000_000
    assert found.peak_imbalance == 1
