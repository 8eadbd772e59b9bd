"""A suggested request has room for all that is known of a job's need."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflow.analysis.compare.volumes import Volume
from perflow.analysis.efficiency.jobs import Job, _by_submission
from perflow.analysis.efficiency.suggestion import evidence_of, sbatch_options, suggest
from perflow.analysis.efficiency.usage import Request, Shape, Usage
from perflow.slurm.job import parse_duration

GIB, HOUR = 1 << 30, 3600
REQUEST = Request(nodes=1, cpus=16, memory_bytes=64 * GIB, time_s=10 * HOUR)
JOB = Job(["r0"], "c", 1, None, None, 0, "a", datetime(2030, 1, 1, tzinfo=UTC), None, 0, 0, 0, "")


def usage(memory_bytes=GIB, time_s=HOUR, cores=2, state="COMPLETED", day=0, burst_s=0, **more):
    job = replace(JOB, elapsed_s=time_s, started_at=JOB.started_at + timedelta(days=day))
    shape = Shape(cores, 1, 1, cores, burst_s)
    plain = Usage(job, state, REQUEST, 1, time_s, shape, memory_bytes, 0, frozenset(), False, None)
    return replace(plain, **more)


def options(*tasks, others=()):
    return sbatch_options(REQUEST, suggest(REQUEST, tasks, evidence_of(others, tasks)))


usages = st.builds(
    usage,
    st.integers(1, 64 * GIB),
    st.floats(0.01, 10 * HOUR),
    st.integers(1, 32),
    st.sampled_from(["COMPLETED"] * 6 + ["FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", None]),
    st.integers(0, 9),
    st.floats(0, HOUR),
    gap=st.sampled_from([None] * 6 + ["unseen"]),
)


@given(st.lists(usages, min_size=1, max_size=4), st.lists(usages, max_size=3))
def test_what_is_lowered_has_a_margin_over_every_job(tasks, comparable):
    others = evidence_of(comparable, tasks)
    result = suggest(REQUEST, tasks, others)
    is_known = all(not task.gap and task.state in ("COMPLETED", "FAILED") for task in tasks)
    for each in (*tasks, *others):
        if result.memory_bytes < REQUEST.memory_bytes:
            assert is_known
            assert result.memory_bytes >= 1.25 * each.memory_bytes
        if result.time_s < REQUEST.time_s:
            assert is_known
            assert result.time_s >= 1.5 * each.job.elapsed_s
        if result.cpus < REQUEST.cpus:
            assert is_known
            assert result.cpus >= each.shape.cores
            assert result.time_s >= each.job.elapsed_s + each.shape.burst_s


@given(usages)
def test_the_options_spell_the_suggestion(task):
    result = suggest(REQUEST, [task], [])
    spelt = dict(option.split("=") for option in sbatch_options(REQUEST, result))
    memory = spelt.get("--mem", "64G")
    assert int(memory[:-1]) << {"M": 20, "G": 30}[memory[-1]] == result.memory_bytes
    assert parse_duration(spelt.get("--time", "10:00:00")) == result.time_s
    assert "--mem" in spelt or "--cpus-per-task" not in spelt


def test_a_job_that_asked_for_too_much():
    assert options(usage()) == ["--ntasks=1", "--cpus-per-task=2", "--mem=1408M", "--time=01:45:00"]


def test_a_job_that_fits_is_left_alone_and_one_that_barely_did_gets_more():
    assert options(usage(48 * GIB, 7 * HOUR, 16)) == []
    assert options(usage(63 * GIB, 9.5 * HOUR, 16)) == ["--mem=79G", "--time=15:00:00"]


def test_a_job_that_was_killed_gets_twice_its_limit_and_no_less_of_the_rest():
    assert options(usage(state="OUT_OF_MEMORY")) == ["--mem=128G"]
    assert options(usage(), usage(state="TIMEOUT")) == ["--time=20:00:00"]
    assert "need is not known" in suggest(REQUEST, [usage(state="TIMEOUT")], []).notes[0]


def test_comparable_jobs_that_were_killed():
    def hung(day):
        return usage(time_s=10 * HOUR, state="TIMEOUT", day=day)

    assert options(usage(day=1), others=[hung(0)]) == options(usage())
    assert "--time=16:00:00" in options(usage(day=1), others=[hung(2)])
    assert "--mem=81G" in options(usage(day=1), others=[usage(state="OUT_OF_MEMORY")])


def test_mapped_files_get_room_and_are_no_reason_for_more():
    assert "--mem=26G" in options(usage(process_bytes=20 * GIB))
    assert "--mem=64G" in options(usage(process_bytes=64 * GIB))


def test_a_core_with_two_hardware_threads_is_two_cpus():
    assert "--cpus-per-task=4" in options(usage(threads_per_core=2))


def test_an_id_that_comes_again_is_another_submission_unless_it_was_requeued():
    facts = [(5, 4, 0), (4, 4, 0), (5, 4, 1), (5, 4, 0), (7, None, 0), (7, None, 0)]
    jobs = [replace(JOB, job_id=a, array_job_id=b, restart=c) for a, b, c in facts]
    assert [len(group) for group in _by_submission(jobs)] == [3, 1, 1, 1]


@pytest.mark.parametrize(
    ("a", "b", "slowdown", "explains"),
    [
        (GIB, 2 * GIB, 4, True),
        (GIB, 2 * GIB, 5, False),
        (2 * GIB, GIB, 1.2, False),
        (1000, 12000, 2, False),
        (0, GIB, 100, True),
    ],
)
def test_which_slowdowns_a_larger_input_explains(a, b, slowdown, explains):
    assert Volume(a, b).explains(slowdown) == explains
