"""The native tools against plain models of them, and against DynamoRIO's own figures."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from perflow.trace.native import MISSES
from perflow.trace.settings import Geometry

LOAD, STORE, PREFETCH, CODE_PREFETCH, FETCH, UNFETCHED = 0, 1, 3, 9, 10, 29
CODE_FLUSH, DATA_FLUSH = 18, 20
FIGURES = {
    "threadsig": (9, 650_576, 6_360, 172_208, 100_150),
    "legacy": (4, 38_067, 2_048, 33_029, 37_486),
    "allasm": (1, 133, 13, 0, 0),
    "small": (1, 173, 17, 42, 14),
}
WAYS_TO_WORK = [{"workers": 1}, {"workers": 3}, {"workers": 3, "on_cores": True, "quantum": 1000}]


@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.parametrize("how", WAYS_TO_WORK, ids=str)
def test_dynamorio_s_traces_have_their_counts(traces, real, name, how):
    c = traces.analyze(real(name), **how).counts
    assert (c.threads, c.instructions, c.unique_instructions, c.loads, c.stores) == FIGURES[name]
    assert c.per_thread == traces.analyze(real(name)).counts.per_thread


def test_dynamorio_s_expected_reuse_distances(traces, real):
    reuse = traces.analyze(real("small")).reuse
    assert (reuse.accesses, reuse.lines, round(reuse.mean, 2)) == (229, 5, 1.42)
    assert reuse.histogram[:, :2].tolist() == [[0, 103], [1, 42], [2, 13], [3, 13], [4, 53]]


class Lru:
    def __init__(self, geometry, line_bytes):
        self.ways, self.sets = geometry.ways, [[] for _ in range(geometry.sets(line_bytes))]

    def misses(self, line):
        lines = self.sets[line % len(self.sets)]
        is_miss = line not in lines
        lines[:] = [line, *(each for each in lines if each != line)][: self.ways]
        return is_miss

    def flush(self, gone):
        self.sets = [[line for line in lines if line not in gone] for lines in self.sets]


def plain_misses(threads, line_bytes, l1i, l1d, ll):
    last, found = Lru(ll, line_bytes), Counter()
    for records in threads:
        code, data, pc = Lru(l1i, line_bytes), Lru(l1d, line_bytes), 0
        for kind, size, address in records:
            pc = address if kind in (FETCH, UNFETCHED) else pc
            first = code if kind in (FETCH, CODE_PREFETCH, CODE_FLUSH) else data
            lines = range(address // line_bytes, (address + size - 1) // line_bytes + 1)
            if kind in (CODE_FLUSH, DATA_FLUSH):
                first.flush(lines)
                last.flush(lines)
            elif kind != UNFETCHED:
                below = [last.misses(line) for line in lines if first.misses(line)]
                if below and kind in (FETCH, LOAD, STORE):
                    column = (FETCH, LOAD, STORE).index(kind)
                    found[pc, MISSES[column]] += 1
                    found[pc, MISSES[3 + column]] += any(below)
    return +found


def plain_distances(threads, line_bytes):
    found, data = Counter(), Counter()
    for records in threads:
        stack = []
        for kind, _, address in records:
            if kind not in (UNFETCHED, CODE_FLUSH, DATA_FLUSH):
                if (line := address // line_bytes) in stack:
                    found[distance := stack.index(line)] += 1
                    data[distance] += kind != FETCH
                    del stack[distance]
                stack.insert(0, line)
    return [[distance, found[distance], data[distance]] for distance in sorted(found)]


def random_thread(seed, length, span):
    rng = random.Random(seed)
    kinds = [FETCH, LOAD, STORE, PREFETCH, CODE_PREFETCH, UNFETCHED, CODE_FLUSH, DATA_FLUSH]
    bases = 0, 0x7FFF_0000_0000, 2**64 - 2**32
    return [
        (
            kind,
            rng.choice((1, 4, 8, 8, 15, 64, 200)),
            rng.choice(bases) + int(span * rng.random() ** 3),
        )
        for kind in rng.choices(kinds, (40, 25, 15, 3, 1, 3, 1, 1), k=length)
    ]


THREADS = st.lists(
    st.builds(random_thread, st.integers(0), st.integers(0, 400), st.integers(1, 5000)),
    min_size=1,
    max_size=3,
)
SHAPES = st.tuples(st.integers(1, 12), st.integers(1, 9))


@settings(max_examples=120)
@given(THREADS, st.sampled_from([4, 32, 64, 256]), SHAPES, SHAPES, SHAPES)
def test_the_tools_agree_with_plain_models(traces, threads, line_bytes, l1i, l1d, ll):
    shapes = {"l1i": l1i, "l1d": l1d, "ll": ll}
    caches = {name: Geometry(s * w * line_bytes, w) for name, (s, w) in shapes.items()}
    found = traces.analyze(traces.write(*threads), line_bytes=line_bytes, **caches)

    expected = plain_misses(threads, line_bytes, **caches)
    rows = found.cache.by_instruction
    assert +Counter({(r.address, n): getattr(r, n) for r in rows for n in MISSES}) == expected
    for name in MISSES:
        assert getattr(found.cache.total, name) == sum(getattr(row, name) for row in rows)
    assert found.reuse.histogram.tolist() == plain_distances(threads, line_bytes)
    for records, counts in zip(threads, found.counts.per_thread, strict=True):
        kinds = Counter(kind for kind, _, _ in records)
        assert (counts.instructions, counts.loads, counts.stores, counts.prefetches) == (
            kinds[FETCH], kinds[LOAD], kinds[STORE], kinds[PREFETCH] + kinds[CODE_PREFETCH],
        )  # fmt: skip
        assert counts.unique_instructions == len({a for kind, _, a in records if kind == FETCH})
    everything = [record for records in threads for record in records]
    assert found.counts.unique_instructions == len({a for k, _, a in everything if k == FETCH})


@pytest.mark.parametrize("span", [2_000, 60_000])
def test_distances_stay_exact_when_their_stamps_run_out(traces, span):
    records = random_thread(span, 70_000, span)
    reuse = traces.analyze(traces.write(records), ("reuse",)).reuse
    expected = plain_distances([records], 64)
    assert reuse.histogram.tolist() == expected
    assert reuse.mean == approx(sum(d * n for d, n, _ in expected) / sum(n for _, n, _ in expected))


def test_a_long_cycle_has_one_distance(traces):
    lap = traces.pack((LOAD, 8, 64 * line) for line in range(100_000))
    reuse = traces.analyze(traces.write(lap * 15), ("reuse",)).reuse
    assert reuse.histogram.tolist() == [[99_999, 1_400_000, 1_400_000]]
    assert (reuse.lines, reuse.first_accesses, reuse.median) == (100_000, 100_000, 99_999)


@pytest.mark.parametrize("how", WAYS_TO_WORK, ids=str)
def test_threads_share_the_last_level_and_processes_do_not(traces, how):
    records = traces.pack((LOAD, 8, 64 * line) for line in range(20_000))
    folder = traces.write(*[records] * 3)
    cache = traces.analyze(folder, **how).cache
    assert (cache.l1d.misses, cache.ll.misses) == (60_000, 20_000)
    (folder / "other.trace").write_bytes(traces.thread(records, tid=9, pid=9))
    found = traces.analyze(folder, **how)
    assert (found.cache.ll.misses, found.reuse.lines) == (40_000, 40_000)


def test_threads_on_one_core_share_its_first_level(traces):
    folder = traces.write(*[[(FETCH, 4, 0x1000), (LOAD, 8, 0x2000)]] * 2)
    assert traces.analyze(folder).cache.l1d.misses == 2
    assert traces.analyze(folder, on_cores=True).cache.l1d.misses == 1


def test_bundles_and_repeats_are_the_instructions_that_they_stand_for(traces):
    compact = [
        (FETCH, 4, 0x103A),
        (17, 3, int.from_bytes(bytes([2, 5, 3]), "little")),
        (LOAD, 8, 0x8000),
        *[(30, 2, 0x1048), (STORE, 1, 0x9000)] * 3,
        (FETCH, 0, 0x5000),
        (LOAD, 0, 0xA000),
    ]
    found = traces.analyze(traces.write(compact))
    c = found.counts
    assert (c.instructions, c.unique_instructions, c.unfetched_instructions) == (5, 5, 2)
    assert {m.address: (m.l1i_misses, m.l1d_misses) for m in found.cache.by_instruction} == {
        0x103A: (1, 0), 0x1040: (1, 0), 0x1045: (0, 1), 0x1048: (0, 1), 0x5000: (0, 1),
    }  # fmt: skip


@pytest.mark.parametrize("quantum", [1, 10**7], ids=["one at a time", "eight at a time"])
def test_every_type_of_record_counts_as_its_kind_in_any_position(traces, quantum):
    fetches, prefetches = [*range(10, 17), 31, 48, 49], [*range(2, 10), 27, *range(32, 47)]
    kinds = [*fetches, *prefetches, LOAD, STORE, UNFETCHED, 47]
    passed_over = [(28, marker, 5) for marker in (0, 3, 25, 64 + 26, 65535)]
    lap = [(kind, 4, 2**40 + 4 * kind) for kind in kinds] + passed_over
    assert len(lap) % 2
    c = traces.analyze(traces.write(lap * 8), on_cores=True, quantum=quantum).counts
    assert (c.instructions, c.unique_instructions, c.prefetches) == (80, 10, 192)
    assert (c.loads, c.stores, c.unfetched_instructions) == (8, 8, 8)


def test_a_long_flush_takes_two_records(traces):
    loads = [(LOAD, 8, 0x1000), (LOAD, 8, 2**40)]
    records = [*loads, (DATA_FLUSH, 0, 0), (DATA_FLUSH + 1, 0, 2**40), *loads]
    assert traces.analyze(traces.write(records)).cache.ll.misses == 3


@pytest.mark.parametrize(("flag", "name", "lines"), [(0x08, "aarch64", 1), (0x40, "x86_64", 2)])
def test_only_aarch64_has_tags_in_its_pointers(traces, flag, name, lines):
    found = traces.analyze(traces.write([(28, 9, flag), (LOAD, 8, 64), (LOAD, 8, 5 << 56 | 64)]))
    assert (found.architecture, found.reuse.lines, found.cache.l1d.misses) == (name, lines, lines)
