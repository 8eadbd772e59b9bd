"""Slurm's records: reading them, and finding a run's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflow.process.accounting import final_state, record_of
from perflow.slurm.records import JobRecord, StepRecord, parse_sacct, parse_scontrol

numbers = st.integers(1, 2**31)
states = st.sampled_from(["COMPLETED", "CANCELLED", "TIMEOUT"])
energies = st.none() | numbers.map(float)
steps = st.dictionaries(
    st.sampled_from(["0", "7", "batch"]), st.builds(StepRecord, states, energies)
)
limits = st.none() | st.integers(1, 10**6).map(lambda minutes: 60.0 * minutes)
sizes = st.none() | numbers.map(lambda mib: mib << 20)
jobs = st.builds(
    JobRecord, numbers, states, numbers, st.none() | numbers, limits, sizes, energies, steps
)


def as_sacct_prints(job):
    days, rest = divmod(int(job.time_limit_s or 0) // 60, 24 * 60)
    limit = f"{days}-" * bool(days) + f"{rest // 60:02}:{rest % 60:02}:00"
    memory = f"mem={job.memory_bytes >> 20}M," if job.memory_bytes else ""
    cells = [job.job_id, job.state.replace("CANCELLED", "CANCELLED by 5"), job.started]
    cells += [job.ended or "Unknown", limit if job.time_limit_s else "UNLIMITED"]
    yield "|".join(map(str, [*cells, f"cpu=2,{memory}node=1", int(job.energy_j or 0)]))
    for name, step in job.steps.items():
        yield f"{job.job_id}.{name}|{step.state}|1|2|||{int(step.energy_j or 2**64 - 2)}"


@given(st.lists(jobs, max_size=4))
def test_sacct_s_output_is_read_back(records):
    assert parse_sacct("\n".join(ln for job in records for ln in as_sacct_prints(job))) == records


@given(st.lists(st.sampled_from([*"|.\n =,5²", "JobId=", "\n   UserId=", " JobState=", "mem="])))
def test_no_output_breaks_a_parser(pieces):
    for parse in (parse_sacct, parse_scontrol):
        assert all(record.job_id > 0 for record in parse("".join(pieces)))


def test_a_job_s_name_and_command_are_no_facts():
    text = """JobId=5 JobName=x JobState=TIMEOUT
   UserId=u(1) GroupId=g(1)
   JobState=FAILED Reason=NonZeroExitCode
   RunTime=00:00:02 TimeLimit=1-00:00:00 TimeMin=N/A
   StartTime=100 EndTime=102 Deadline=N/A
   TRES=cpu=1,mem=1.50G,node=1
   Command=./a JobState=COMPLETED TRES=mem=1M
"""
    assert parse_scontrol(text) == [JobRecord(5, "FAILED", 100, 102, 86400, 3 << 29)]


def test_a_run_gets_the_record_of_its_own_attempt():
    first, second, running = records = [
        JobRecord(5, "REQUEUED", 100, 200, None, None),
        JobRecord(5, "COMPLETED", 210, 300, None, None),
        JobRecord(5, "RUNNING", 9000, 9001, None, None),
    ]
    found = [record_of({"started_at": at}, records) for at in (99, 199, 210.5, 5000, 9500)]
    assert found == [first, first, second, None, running]


@pytest.mark.parametrize(
    ("own", "step", "job", "final"),
    [
        ("COMPLETED", "COMPLETED", "TIMEOUT", "COMPLETED"),
        ("FAILED", "FAILED", "TIMEOUT", "FAILED"),
        ("FAILED", None, "TIMEOUT", "FAILED"),
        ("FAILED", "CANCELLED", "TIMEOUT", "TIMEOUT"),
        ("CANCELLED", None, "PREEMPTED", "PREEMPTED"),
        ("FAILED", "OUT_OF_MEMORY", "COMPLETED", "OUT_OF_MEMORY"),
        (None, "CANCELLED", "CANCELLED", "CANCELLED"),
    ],
)
def test_a_job_s_ending_counts_for_the_steps_that_it_ended(own, step, job, final):
    assert final_state(own, step, job) == final
