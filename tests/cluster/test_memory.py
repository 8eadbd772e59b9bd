"""The heap, snapshots and Valgrind under srun."""

import json

from harness.apps import need
from harness.user import wait_until


def mpi_program(apps):
    return apps.build("allocates_mpi", "allocates.c", "-DWITH_MPI", compiler="mpicc.openmpi")


def test_mpi_s_own_leftovers_are_set_apart(cluster, apps):
    cluster.srun("-N2", "--perflow=heap=exact", mpi_program(apps), "in_ranks")
    found = json.loads(cluster.perflow("memory", "--format=json").stdout)
    assert [(s["function"], s["ranks"], s["leaked_bytes"]) for s in found["never_freed"]] == [
        ("forgotten", 2, 8000)
    ]
    assert {owner["owner"]: owner["leaked_bytes"] for owner in found["owners"]}["mpi"] > 0


def test_a_snapshot_reaches_every_node(cluster, apps):
    each = f"exec {apps.allocates} on_demand ready$SLURM_PROCID go"
    job = cluster.submit(f"srun --perflow=heap sh -c '{each}'", "-N2")
    wait_until(lambda: len(list(cluster.folder.glob("ready*"))) == 2)
    taken = json.loads(
        cluster.perflow("snapshot", job, "--name", "-it's 1", "--format=json").stdout
    )
    assert [(row["rank"], row["host"]) for row in taken] == [(0, "n1"), (1, "n2")]
    (cluster.folder / "go").touch()
    cluster.wait_for(job)
    query = "select rank, name, bytes from heap_snapshots where function = 'forgotten' order by 1"
    assert cluster.sql(query) == [(0, "-it's 1", 2**20), (1, "-it's 1", 2**20)]


def test_memcheck_on_chosen_ranks_is_one_run_with_errors_merged(cluster, apps):
    need("valgrind")
    checked = "perflow", "valgrind", "--ranks=0,2", "--read-inline-info=no", "--"
    cluster.srun("-N2", "-n3", *checked, mpi_program(apps), "in_ranks")
    job_id, ranks, nodes = cluster.row("select job_id, ranks, nodes from runs")
    assert (ranks, nodes) == (2, 2)
    errors = json.loads(cluster.perflow("memory", job_id, "--format=json").stdout)["errors"]
    own = [
        (e["function"], e["ranks"], e["count"], e["leaked_bytes"])
        for e in errors
        if e["owner"] == "program"
    ]
    assert own == [("overrun", [0, 2], 6, None), ("forgotten", [0, 2], 2, 8000)]
    assert len(list(cluster.folder.glob("valgrind.r*/memcheck.out.rank[02].*"))) == 2


def test_each_rank_is_analyzed_as_it_runs(cluster, apps):
    need("valgrind")
    cluster.execute("srun", "-N2", "-n2", "perflow", "trace", "analyze", "--", "true")
    assert cluster.sql("select rank, instructions > 50000 from trace_analyses order by 1") == [
        (0, True),
        (1, True),
    ]
