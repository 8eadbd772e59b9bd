"""A change that is planted in a program is the first cause, and a history finds when it came."""

import shutil
import time

import pytest
from pytest import approx

from harness.nodefiles import DAY_S, rewrite
from harness.troubles import TROUBLES, run_id
from perflow import PerFlowError
from perflow.store import pending


def diff(kept, a, b):
    result = kept.json("diff", a, b)
    assert sum(cause["delta_s"] for cause in result["causes"]) == approx(result["delta_s"])
    return [(c["kind"], c["function"] or c["name"], c["delta_s"]) for c in result["causes"][:-1]]


@pytest.mark.parametrize(
    ("a", "b", "kind", "name", "planted_s"),
    [
        ("v1_base", "v1_slower", "function", "solve", 0.8),
        ("v1_base", "v1_spread", "function", "sweep", 1),
        ("v2_base", "v2_uneven", "imbalance", "solve", 1),
        ("v2_base", "v2_sleeps", "blocked", "blocked", 1),
        ("high_ipc", "interference", "waiting_for_cpu", "waiting for a CPU", 0.5),
        ("amdahl_1", "amdahl_2", "function", "work", -0.4),
    ],
)
def test_each_kind_of_change_in_both_directions(kept, a, b, kind, name, planted_s):
    five_samples_s = 5 / 250
    assert diff(kept, a, b) == [(kind, name, approx(planted_s, rel=0.03, abs=five_samples_s))]
    assert diff(kept, b, a) == [(kind, name, approx(-planted_s, rel=0.03, abs=five_samples_s))]


def test_two_runs_of_one_binary_differ_by_noise(kept):
    assert diff(kept, "v1_base", "v1_again") == []
    assert kept.json("diff", "v1_base", "v1_again")["changes"] == []


def test_fail_above(kept):
    assert "solve" in kept.perflow("diff", "v1_base", "v1_slower", "--fail-above", "10%", code=3)
    kept.perflow("diff", "v1_base", "v1_slower", "--fail-above", "5s")
    kept.perflow("diff", "v1_slower", "v1_base", "--fail-above", "0%")


def test_scaling_names_the_serial_part(kept):
    result = kept.json("history", "regions", "--scaling", "--like", "amdahl_2")
    sizes = [(size["cores"], size["speedup"]) for size in result["sizes"]]
    assert sizes == [(1, 1), (2, approx(1.4, rel=0.02))]
    first = result["laggards"][0]
    assert (first["name"], first["lost_s"]) == ("serial", approx(0.3, rel=0.05))
    assert "serial" in kept.perflow("history", "regions", "--scaling", "--like", "amdahl_2")


def publish_series(store, names, first_days_ago, read_mib=None):
    """Copies of the named troubles, a day apart. Returns their ids."""
    folder, ids = store.store.own.prepare(), [f"r{n:04}" for n in range(len(names))]
    for day, (name, own_id) in enumerate(zip(names, ids, strict=True)):
        (folder.nodes / own_id).mkdir(parents=True)
        path = shutil.copy(TROUBLES / name / "n1.parquet", pending.node_path(folder, own_id, "n1"))
        shifts_s = []

        def move(table, rows, day=day, shifts_s=shifts_s):
            if table == "step":
                began = time.time() - (first_days_ago - day) * DAY_S
                shifts_s.append(round(began - rows[0]["started_ns"] / 1e9))
            for row in rows:
                if table == "process" and read_mib:
                    row["bytes_read"] = (read_mib[day] << 20) // len(rows)
                for key, unit in (("started_ns", 10**9), ("ended_ns", 10**9), ("time_us", 10**6)):
                    if row.get(key):
                        row[key] += shifts_s[0] * unit

        rewrite(path, move)
        pending.mark_again(folder, own_id)
    store.publish()
    return ids


def test_a_larger_input_is_listed_and_is_no_regression(empty):
    names = ["v1_base"] * 3 + ["v1_slower"] * 3
    ids = publish_series(empty, names, first_days_ago=20, read_mib=[10] * 3 + [120] * 3)
    change = {"kind": "volume", "name": "bytes read", "a": ["10.0 MiB"], "b": ["120 MiB"]}
    assert change in empty.json("diff", ids[0], ids[-1])["changes"]
    assert change in empty.json("history", "versions")["steps"][0]["changes"]
    assert empty.json("diff", ids[0], ids[1])["changes"] == []
    assert empty.json("digest")["regressions"] == empty.json("sql", "--name", "regressions") == []


@pytest.mark.parametrize("slow_runs", [2, 7])
def test_history_the_digest_and_the_named_query_agree_on_a_regression(empty, slow_runs):
    names = ["v1_base", "v1_again", "v1_base"] + ["v1_slower"] * slow_runs
    ids = publish_series(empty, names, first_days_ago=20)
    (step,) = empty.json("history", "versions")["steps"]
    cause = step["causes"][0]
    assert (step["run_id"], cause["name"], cause["delta_s"]) == (
        ids[3],
        "solve",
        approx(0.8, rel=0.03),
    )
    (regression,) = empty.json("digest")["regressions"]
    assert (regression["step"]["run_id"], regression["runs_since"]) == (ids[3], slow_runs)
    (row,) = empty.json("sql", "--name", "regressions")
    assert (row["before_s"], row["now_s"], row["last_run"]) == (
        step["before_s"],
        step["after_s"],
        ids[-1],
    )
    assert empty.json("sql", "--name", "regressions", "-p", "days=10") == []
    assert ids[3] in empty.perflow("history", "versions", "--html", "-")


def test_a_group_s_own_spread_is_noise(empty):
    ids = publish_series(empty, ["v1_base", "v1_slower", "v1_again", "v1_slower"], 10)
    for own_id in ids[:3]:
        empty.perflow("tag", own_id, "baseline")
    assert diff(empty, "tag:baseline", ids[3]) == []
    assert diff(empty, ids[0], ids[3]) != []


@pytest.mark.parametrize("name", ["waiting", "thread_imbalance", "tiny_io", "asleep"])
def test_a_page_has_the_report_s_findings_and_tables(kept, name):
    page = kept.perflow("report", name, "--html", "-")
    (report,) = kept.json("report", name)["reports"]
    assert run_id(name) in page
    texts = [finding["message"] for finding in report["findings"]]
    texts += [call["call"] for call in report["mpi"]] + [file["path"] for file in report["files"]]
    assert [text for text in texts if text not in page] == []
    assert f'data-value="{report["verdict"]["blocked_s"]}"' in page


def test_scaling_needs_two_sizes(empty):
    with pytest.raises(PerFlowError, match="more or fewer"):
        empty.publish("amdahl_1").perflow("history", "regions", "--scaling")
