"""A script's phases and pipelines, and which binaries are a user's own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflow.process.phases import phase_rows
from perflow.process.pipelines import stage_rows
from perflow.symbols.libraries import is_own_build, library_title

SECOND = 10**9


def process(number, program, first_s, last_s, cpu_s=0, pipes=(None, None)):
    row = dict.fromkeys(["parent_id", "role", "brief_user_s", "brief_system_s", "ending"])
    row |= {"process_id": number, "program": program, "rank": 0, "host": "n1"}
    row |= {"started_ns": (1 + first_s) * SECOND, "ended_ns": (1 + last_s) * SECOND}
    row |= {"user_s": cpu_s, "system_s": 0, "waiting_for_cpu_s": 0, "bytes_written": 1 << 30}
    return row | {"input_pipe": pipes[0], "output_pipe": pipes[1]}


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(1, 10)), min_size=2, max_size=6))
def test_phases_divide_the_run_and_each_program_s_life(lives):
    rows = [process(n, f"p{n}", first, first + length) for n, (first, length) in enumerate(lives)]
    usage = [np.array([[0.0], [20.0], [40.0]])]  # two CPUs throughout
    phases = list(phase_rows(rows, (SECOND, 21 * SECOND), usage))
    assert sum(phase["wall_s"] for phase in phases) == pytest.approx(20)
    assert [phase["cpu_s"] for phase in phases] == pytest.approx([2 * p["wall_s"] for p in phases])
    for row, (_, length) in zip(rows, lives, strict=True):
        own = [phase["wall_s"] for phase in phases if row["program"] in phase["programs"]]
        assert sum(own) == pytest.approx(length)


@given(st.lists(st.sampled_from([1, 5, 9.5]), min_size=2, max_size=6), st.randoms())
def test_a_pipeline_waits_for_a_stage_that_alone_is_busy(busy, random):
    pipes = [None, *range(1, len(busy)), None]
    rows = [process(n, f"p{n}", 0, 10, cpu_s, pipes[n : n + 2]) for n, cpu_s in enumerate(busy)]
    random.shuffle(rows)
    stages = list(stage_rows(rows, {row["process_id"]: [row] for row in rows}))
    assert [(each["program"], each["busy_s"]) for each in stages] == [
        (f"p{n}", cpu_s) for n, cpu_s in enumerate(busy)
    ]
    assert [each["is_slowest"] for each in stages] == [
        b == 9.5 and busy.count(b) == 1 for b in busy
    ]


@pytest.mark.parametrize(
    ("path", "is_own"),
    [
        ("/home/u/solver/build/solver", True),
        ("/scratch/u/apps/libmodel.so", True),
        ("/usr/bin/pw.x", False),
        ("/opt/intel/lib/libmkl_core.so.2", False),
        ("/home/u/miniconda3/envs/a/bin/bwa", False),
        ("/home/u/.venv/lib/python3.12/site-packages/numpy/_core.so", False),
        ("/gpfs/spack/opt/linux/gromacs/bin/gmx", False),
        ("[generated]", False),
    ],
)
def test_only_a_user_s_own_binaries_can_be_rebuilt(path, is_own):
    assert is_own_build(path) == is_own


def test_a_library_is_called_what_people_call_it():
    modules = "libfftw3f_omp.so", "libm.so", "libmodel.so", "pw.x"
    assert [*map(library_title, modules)] == ["FFTW", "math library", "libmodel.so", "pw.x"]
