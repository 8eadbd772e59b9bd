"""Processes that MPI_Comm_spawn starts are ranks of their own, and are nobody's peers."""

import pytest

from harness.mpi import build, mpirun


@pytest.mark.parametrize(
    "spec", ["waits", pytest.param("nopreload", marks=pytest.mark.undisturbed)]
)
def test_spawned_worlds_are_kept_apart(user, apps, spec):
    user.profile(*mpirun("openmpi", 2), build(apps, "openmpi", "spawn.c"), spec=spec)
    query = """select rank, list(distinct function) from stacks, unnest(frames) as t(function)
        where function like '%_work' group by 1 order by 1"""
    assert user.sql(query) == [
        (rank, ["parent_work" if rank < 2 else "worker_work"]) for rank in range(6)
    ]
    assert "ranks from 2 on were spawned" in " ".join(user.perflow("report").stdout.split())
    if spec == "waits":
        assert user.sql("select sender, receiver, bytes from messages") == [(0, 1, 10)]
        query = "select sum(bytes) from mpi_operations where call = 'MPI_Send'"
        assert user.value(query) == 10 + 2 * 700
        assert user.sql("select rank from waits where greatest(rank, culprit) > 1") == []
