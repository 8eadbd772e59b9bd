"""A week of 128 ranks: two real ranks fill their spools, which are then stretched and copied."""

import pytest
from pytest import approx

from harness.mpi import build, mpirun
from harness.steal import timed
from harness.stretch import StretchedSpool
from harness.user import needs_event, needs_two_cpus
from perflow.collect.spool import open_spool
from perflow.resources import runtime_library

pytestmark = [needs_two_cpus, needs_event("task-clock"), pytest.mark.undisturbed]
RANKS, STEPS, BITS = 128, 20_000, 17
DAY_S, MB = 24 * 3600, 10**6


def record(user, apps):
    """Returns the two ranks' spools, and for how long each was late."""
    settings = f"LD_PRELOAD={runtime_library()}", "PERFLOW_OUTPUT_DIR=out", "PERFLOW_SPOOL_KB=1024"
    settings += ("PERFLOW_SPEC=task-clock,waits,freq=4000",)
    program = build(apps, "openmpi", "troubles.c"), "phases", STEPS
    said = user.execute(*mpirun("openmpi", 2), "env", *settings, *program).stdout
    return sorted(user.folder.glob("out/*.spool")), dict(map(str.split, said.splitlines()))


def test_a_week_of_128_ranks(user, apps):
    paths, late_s = record(user, apps)
    with open_spool(paths[0]) as spool:
        origin_ns = spool.unix_ns(spool.facts["started_ns"] - 10**8) >> 27 << 27
    (user.folder / "week").mkdir()
    for spool in (StretchedSpool(path, BITS, origin_ns) for path in paths):
        for rank in range(spool.rank, RANKS, 2):
            spool.write_as(rank, RANKS, user.folder / f"week/{rank}.spool")
    user.perflow("import", "week")

    ranks, elapsed_s, lost = user.row("select ranks, elapsed_s, lost_samples from runs")
    assert (ranks, elapsed_s > 7 * DAY_S, lost) == (RANKS, True, 0)
    assert user.value("select min(slowdown) from processes") > 0
    assert user.sampled_over_user_time() == timed(1, abs=0.05)
    user.assert_parts_add_up()
    assert user.sql("select distinct messages, bytes from messages") == [(3 * STEPS, 24 * STEPS)]

    # The last phase is a seventh of the run, and its samples and waits are as right as the first's.
    query = "select total_s from functions where function = 'planted_work'"
    assert user.value(query) / (RANKS / 2) == timed(0.7 * 2**BITS, rel=0.1)
    query = """select culprit % 2, kind, sum(wall_s) / ? as s from waits
        group by all having s > 0.2 order by all"""
    assert user.sql(query, RANKS / 2 * 2**BITS) == [
        (0, "late_sender", timed(float(late_s["0"]), rel=0.25)),
        (1, "collective", timed(0.7, rel=0.25)),
        (1, "late_sender", timed(float(late_s["1"]), rel=0.25)),
    ]
    last_s = user.value("select max(time_s + width_s) from timeline")
    assert last_s == approx(elapsed_s, rel=0.02)

    user.perflow("report", "--html=page.html")
    assert (user.folder / "page.html").stat().st_size < 5 * MB
    assert user.value("select node_bytes from runs") < RANKS * MB / 4
    assert sum(path.stat().st_size for path in user.own.glob("tables/**/*.parquet")) < 5 * MB
