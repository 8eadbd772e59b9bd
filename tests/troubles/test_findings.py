"""Each planted trouble gives its finding and no other, and its healthy twin gives none."""

import pytest
from pytest import approx

from harness.nodefiles import rewrite
from harness.troubles import NAMES, run_id
from perflow.store import pending

# Its kind, ranks and function, and the cost that the program was built to have.
PLANTED = {
    "bad_binding": ("bad_binding", [0], None, 0.4),
    "cache_misses": ("cache_misses", [], "work", 0.24),
    "copies": ("copies", [0, 1], None, 0.48),
    "idle_cores": ("idle_cores", [], None, 0.4),
    "imbalance": ("imbalance", [1], "planted_work", 0.4),
    "interference": ("interference", [0], None, 0.5),
    "late_node": ("imbalance", [1], "planted_work", 0.5),
    "late_sleeper": ("imbalance", [1], "planted_sleep", 0.5),
    "low_ipc": ("low_ipc", [], "work", 0.35),
    "memory": ("memory", [0], None, 0),
    "oversubscription": ("oversubscription", [0], None, 0.6),
    "slow_node": ("slow_node", [1], None, 0.4),
    "thread_imbalance": ("thread_imbalance", [], "shares._omp_fn.0", 0.3),
    "tiny_io": ("tiny_io", [], None, None),
    "tiny_messages": ("tiny_messages", [], "MPI_Sendrecv", None),
    "uneven_nodes": ("imbalance", [1], "planted_work", 0.4),
    "v2_uneven": ("imbalance", [1], "solve", 0.5),
    "waiting": ("waiting", [0, 1], "planted_work", 0.5),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_trouble(kept, name):
    kind, ranks, function, cost_s = PLANTED[name]
    (finding,) = kept.findings(name).values()
    assert (finding.kind, finding.ranks, finding.function) == (kind, ranks, function)
    assert cost_s is None or finding.cost_s == approx(cost_s, rel=0.04)


def test_the_healthy_runs_have_none(kept):
    troubled = {run for (run,) in kept.sql("select run_id from findings")}
    assert {name for name in NAMES if run_id(name) in troubled} == PLANTED.keys()


def test_the_advice_names_the_node_and_the_launcher(kept):
    assert "--exclude=n2" in kept.findings("slow_node")["slow_node"].next_step
    assert "--mpi=pmi2" in kept.findings("copies")["copies"].next_step
    listed = kept.json("sql", "--name", "slow-nodes", "-p", "days=100000")
    assert [row["host"] for row in listed] == ["n2"]


def test_redacting_takes_the_path_out_of_a_finding(kept):
    assert "/home/user/pieces.dat" in kept.perflow("report", "tiny_io")
    for output in ([], ["--html", "-"]):
        shown = kept.perflow("report", "tiny_io", "--redact", *output)
        assert "of 2 B on average, on one file." in shown
        assert "/home/user" not in shown


def test_report_and_diff_blame_the_same_function_and_ranks(kept):
    finding = kept.findings("v2_uneven")["imbalance"]
    cause = kept.json("diff", "v2_base", "v2_uneven")["causes"][0]
    assert (cause["kind"], cause["function"], cause["ranks"]) == (
        finding.kind,
        finding.function,
        finding.ranks,
    )


@pytest.mark.parametrize("offset_s", [-0.06, 30])
def test_waits_are_corrected_for_a_wrong_clock(kept, empty, offset_s):
    def move(_, rows):
        """As a node whose clock is that far ahead would have written them."""
        units = {"started_ns": 1e9, "ended_ns": 1e9, "posted_ns": 1e9, "began_ns": 1e9}
        for row in rows:
            for name, unit in (units | {"time_us": 1e6}).items():
                if row.get(name):
                    row[name] += round(offset_s * unit)

    empty.deliver("late_node")
    rewrite(pending.node_path(empty.store.own, run_id("late_node"), "n2"), move)
    empty.publish()
    offsets = empty.sql("select clock_offset_s from hosts order by host")
    assert offsets == [(0,), (approx(offset_s, abs=0.001),)]
    for query in (
        "select sum(wall_s) from waits where run_id = ? and kind = 'late_sender' and culprit = 1",
        "select sum(wall_s) from wait_causes where run_id = ? and function = 'planted_work'",
    ):
        ((true_s,),) = kept.sql(query, run_id("late_node"))
        assert true_s == approx(1, rel=0.03)
        assert empty.sql(query, run_id("late_node")) == [(approx(true_s, abs=0.005),)]
