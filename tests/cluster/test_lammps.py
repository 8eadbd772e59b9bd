"""Debian's LAMMPS: stripped, optimized C++ on MPI."""

import re
from pathlib import Path

import pytest

from harness.apps import need
from harness.steal import timed
from harness.user import needs_event
from perflow.symbols.names import short_name

MELT = Path("/usr/share/lammps/examples/melt/in.melt")


@pytest.fixture
def lammps(tmp_path):
    if not MELT.exists():
        pytest.skip("lammps-examples is not installed")
    (tmp_path / "in.melt").write_text(re.sub(r"(?m)^run\s+\d+", "run 1500", MELT.read_text()))
    return need("lmp"), "-in", "in.melt", "-log", "none"


def thermodynamics(output):
    return output[output.index("Step") : output.index("Loop time")]


def test_results_are_unchanged_and_stacks_reach_the_root(cluster, lammps):
    plain = cluster.srun("-N2", *lammps).stdout
    profiled = cluster.srun("-N2", "--perflow=cycles,l1dcm", *lammps).stdout
    assert "on 2 procs for 1500 steps" in profiled
    assert thermodynamics(profiled) == thermodynamics(plain)
    cluster.assert_all_sent_was_received()
    cluster.assert_parts_add_up()
    assert cluster.complete_share() >= 0.995
    # "Complete" is the unwinder's word. Check it against what the roots really are.
    query = """select sum(samples) filter (frames[1] = '_start' or modules[1] = 'libc.so' or
        (modules[1] = 'lmp' and modules[2] = 'libc.so')) / sum(samples) from stacks"""
    assert cluster.value(query) >= 0.995
    assert cluster.sampled_over_user_time() == timed(1, abs=0.05)


@needs_event("task-clock")
def test_top_functions_agree_with_perf_record(user, lammps):
    perf = need("perf")
    user.execute(
        perf, "record", "-o", "perf.data", "-N", "-q", "-e", "cpu-clock:u", "-F", 997, "--", *lammps
    )
    table = user.execute(
        perf, "report", "-i", "perf.data", "--stdio", "-q", "--sort", "symbol"
    ).stdout
    rows = re.findall(r"([\d.]+)%\s+\[\.\] (.+?)(?:  .*)?$", table, re.MULTILINE)
    theirs = [(short_name(name.strip()), float(share)) for share, name in rows]
    user.profile(*lammps)
    ours = user.sql(
        "select function, 100 * self_s / cpu_s from functions, runs order by 2 desc limit 2"
    )
    assert [(short_name(name), share) for name, share in ours] == [
        (name, timed(share, abs=4)) for name, share in theirs[:2]
    ]
