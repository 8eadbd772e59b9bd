import struct
from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from perflow import text
from perflow.collect.frames import representatives
from perflow.collect.host import cpu_model, memory_facts
from perflow.errors import DamagedFileError
from perflow.formats.pflw import Stack, read_pflw
from perflow.model.sums import Sums
from perflow.process.outcome import outcome
from perflow.process.profile import time_step_us
from perflow.slurm.job import count_cpus, parse_duration, parse_job


@given(
    st.lists(
        st.lists(
            st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 2**55)), max_size=9
        ),
        max_size=9,
    )
)
def test_sums_over_batches_are_exact(batches):
    sums, expected = Sums(2, 1), Counter()
    for batch in batches:
        columns = np.array(batch, np.int64).reshape(-1, 3).T
        sums.add([columns[0], columns[1]], columns[2:])
        for a, b, value in batch:
            expected[a, b] += value
    keys, (values,) = sums.result()
    assert list(zip(map(tuple, keys.T.tolist()), values.tolist(), strict=True)) == sorted(
        expected.items()
    )


@given(st.floats(0, 1e8))
def test_a_timeline_has_at_most_200_steps_and_no_needlessly_wide_ones(elapsed_s):
    steps = elapsed_s * 1e6 / time_step_us(elapsed_s)
    assert steps <= 200
    assert steps >= 80 or time_step_us(elapsed_s) == 10_000


@given(st.sets(st.integers(0, 40), min_size=1))
def test_a_list_of_cpus_reads_back(cpus):
    spans = [[int(end) for end in span.split("-")] for span in text.format_cpus(cpus).split(",")]
    assert [cpu for span in spans for cpu in range(span[0], span[-1] + 1)] == sorted(cpus)


@given(st.lists(st.tuples(st.integers(1, 512), st.integers(1, 5000)), min_size=1))
def test_cpus_per_node(groups):
    written = ",".join(f"{cpus}(x{nodes})" if nodes > 1 else str(cpus) for cpus, nodes in groups)
    assert count_cpus(written) == (sum(n for _, n in groups), sum(c * n for c, n in groups))


@given(st.integers(0, 400), st.integers(0, 23), st.integers(0, 59), st.integers(0, 59))
def test_durations(days, hours, minutes, seconds):
    written = f"{days}-{hours:02}:" if days else f"{hours}:" if hours else ""
    assert (
        parse_duration(f"{written}{minutes:02}:{seconds:02}")
        == days * 86400 + hours * 3600 + minutes * 60 + seconds
    )


def test_a_job_is_picked_from_its_array():
    output = "8|RUNNING|None|1:00|5|N/A|N/A|other|0|0|x\n"
    output += "9|COMPLETING|TimeLimit|UNLIMITED|5|N/A|N/A|(null)|2|1|a|b\n"
    assert parse_job(output, 9) == {
        "slurm_ending": "TIMEOUT",
        "submitted_ns": 5 * 10**9,
        "restart": 2,
        "is_batch_job": True,
        "command": "a|b",
    }


stacks = st.builds(
    Stack, st.integers(0, 2**40), st.lists(st.integers(2, 2**48), max_size=5).map(tuple)
)


@given(st.lists(stacks, max_size=5), st.integers(0, 200))
def test_a_pflw_reads_back_whole_or_not_at_all(tmp_path_factory, stacks, cut):
    content = struct.pack("<IHBxQI4xQ32x", 0x50464C57, 1, 0, len(stacks), 100, 1_700_000_000)
    for stack in stacks:
        addresses = [address - 2 for address in stack.addresses]
        content += struct.pack(f"<I4xQ{len(addresses)}Q", len(addresses), stack.count, *addresses)
    path = tmp_path_factory.getbasetemp() / "a.pflw"
    path.write_bytes(content[: max(0, len(content) - cut)])
    try:
        found = read_pflw(path).stacks
    except DamagedFileError:
        found = None
    assert found == (None if cut else stacks)


@given(st.integers(0, 10**17))
def test_a_count_is_shown_to_three_figures(value):
    number, _, prefix = text.count(value).partition(" ")
    assert abs(float(number) * 1000 ** " kMGTP".index(prefix or " ") - value) <= 0.005 * value
    assert not number.endswith(".")


def test_an_oom_kill_is_read_from_either_kind_of_cgroup(tmp_path):
    files = {
        "slurm/job_1/step_0/memory.peak": "4096\n",
        "slurm/job_1/step_0/memory.events": "oom 3\noom_kill 2\n",
        "memory/slurm/job_1/step_0/memory.max_usage_in_bytes": "8192\n",
        "memory/slurm/job_1/step_0/task_1/memory.oom_control": "oom_kill_disable 0\noom_kill 1\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert memory_facts(["0::/slurm/job_1/step_0/user/task_0"], tmp_path) == {
        "peak_memory_bytes": 4096,
        "oom_kills": 2,
    }
    assert memory_facts(["4:memory:/slurm/job_1/step_0/task_0", "0::/"], tmp_path) == {
        "peak_memory_bytes": 8192,
        "oom_kills": 1,
    }
    assert memory_facts(["0::/user.slice"], tmp_path) == {}
    task = {"exit_code": None, "signal": 9, "ended_ns": 1}
    assert outcome([{"slurm_ending": None, "oom_kills": 1}], [task], [])["state"] == "OUT_OF_MEMORY"


def test_an_arm_cpu_has_a_model_too():
    assert (
        cpu_model("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n")
        == "aarch64 0x41 0xd0c"
    )


@given(
    st.integers(0, 2**32), st.sampled_from([0, 1, 50, 200_000]), st.sampled_from([2, 300, 2**63])
)
@settings(max_examples=25, deadline=None)
def test_a_sample_is_represented_by_an_equal_one_that_represents_itself(seed, count, variety):
    chance = np.random.default_rng(seed)
    leaves = chance.integers(0, variety, count, np.uint64)
    callers = chance.integers(0, min(variety, 2**32), count, np.uint32)
    chosen = representatives(leaves, callers)
    assert (leaves[chosen] == leaves).all()
    assert (callers[chosen] == callers).all()
    assert (chosen[chosen] == chosen).all()
    if variety == 2:
        assert len(set(chosen.tolist())) <= 4
