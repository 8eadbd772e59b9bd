"""Time off a CPU is put inside the call in which it passed, or outside."""

from harness.mpi import build
from perflow.store.nodefile import NodeFile


def test_brief_sleeps_in_calls_after_a_calm(user, apps):
    user.profile(build(apps, "mpich", "naps.c"))
    (path,) = user.store.glob("*/nodes/*/*.parquet")
    (thread,) = (row for row in NodeFile(path).rows("thread") if row["mpi_s"])
    # Shared out by the stretches' lengths, it would be half of that.
    assert 0.47 < thread["mpi_off_cpu_s"] <= thread["mpi_s"]
