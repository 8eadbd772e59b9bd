"""The release's store takes new runs, columns and rules, and a rule's fault stays its own."""

import shutil
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

from harness.apps import ROOT
from harness.troubles import KeptRuns, run_id
from perflow.findings import stage
from perflow.findings.rule import Finding, rule
from perflow.store import changes, compaction, log
from perflow.store.tablefile import read_table
from perflow.version import VERSION

FORMAT_1 = ROOT / "tests/stores/format-1"


@pytest.fixture
def released(empty):
    """Only its published run, whose samples have expired."""
    shutil.copytree(FORMAT_1 / "user", empty.store.own.path)
    shutil.rmtree(empty.store.own.nodes)
    return empty


@pytest.fixture
def add_rules(monkeypatch):
    def add(*rules):
        known = stage.all_rules()
        monkeypatch.setattr(stage, "all_rules", lambda: [*rules, *known])

    return add


def test_new_columns_are_null_for_old_runs_before_and_after_compaction(released):
    query = """select tag, bool_or(work_s is not null), any_value(launched_others)
        from runs join rank_verdicts using (run_id) group by tag order by tag"""
    assert released.sql(query) == [("baseline", False, None)]
    released.publish("imbalance")
    for _ in range(2):
        assert released.sql(query) == [("baseline", False, None), (None, True, False)]
        compaction.compact(released.store.own)
    released.perflow("tag", "tag:baseline", "older")
    released.perflow("delete", "--yes", "imbalance")
    assert released.sql(query) == [("older", False, None)]


def test_a_new_run_has_the_version_that_recorded_it(released, user):
    user.profile("true")
    assert user.store == released.store.root
    query = "select tag, perflow_version from runs order by tag"
    assert user.sql(query) == [("baseline", None), (None, VERSION)]
    assert user.perflow("--version").stdout == f"perflow {VERSION}\n"


def add_later_column_and_table(folder):
    """As a later PerFlow would have written its newest run."""

    def prepare(change):
        file = [file for file in change.base.files if file.table == "verdicts"][-1]
        rows = pa.concat_tables(read_table(folder.tables / file.name))
        change.removed.append(file)
        for table in ("verdicts", "telescopes"):
            name = f"{file.segment}/{table}.later.parquet"
            wider = rows.add_column(1, "later_s", pa.array([1.5] * len(rows)))
            pq.write_table(wider, folder.tables / name)
            change.added.append(log.describe(folder, name))

    changes.commit(folder, prepare)


@pytest.mark.parametrize("later_first", [True, False])
def test_what_a_later_perflow_added_is_kept(empty, later_first):
    names, folder = ["asleep", "high_ipc"], empty.store.own
    empty.publish(names[0])
    if later_first:
        add_later_column_and_table(folder)
    empty.publish(names[1])
    if not later_first:
        add_later_column_and_table(folder)
    later_run = run_id(names[0] if later_first else names[1])

    def later_values():
        return [
            (file.table, row["run_id"], row["later_s"])
            for file in sorted(log.read(folder).files, key=lambda file: file.table)
            for batch in read_table(folder.tables / file.name)
            for row in batch.to_pylist()
            if row.get("later_s")
        ]

    verdicts = empty.sql("from verdicts order by all")
    assert len(verdicts) == 2
    compaction.compact(folder)
    assert len({file.segment for file in log.read(folder).files}) == 1
    shutil.rmtree(folder.log)
    shutil.rmtree(folder.log_copy)
    empty.perflow("list")  # which restores the log
    assert empty.sql("from verdicts order by all") == verdicts
    assert later_values() == [("telescopes", later_run, 1.5), ("verdicts", later_run, 1.5)]
    empty.perflow("delete", "--yes", later_run)
    on_disk = [b for path in folder.tables.glob("*/*") for b in read_table(path, ["run_id"])]
    assert later_run not in pa.concat_tables(on_disk)["run_id"].to_pylist()


@dataclass(frozen=True)
class Hottest:
    function: str
    seconds: float


@rule("hottest")
def hottest(run):
    query = """select frames[-1] as function, sum(wall_s) as seconds from wall_stacks
        where run_id = $run and category = 'compute' group by all order by seconds desc limit 1"""
    for row in run.query(Hottest, query):
        if run.is_notable(row.seconds):
            yield Finding("hottest", row.seconds, "It is hot.", "", "", function=row.function)


def test_a_new_rule_runs_on_an_old_run_whose_findings_stay(released, add_rules):
    before = released.sql("from findings order by all")
    add_rules(hottest)
    for selector in ("all", "tag:baseline"):
        released.perflow("process", "--findings", selector)
        assert released.sql("from findings where kind != 'hottest' order by all") == before
        ((function, cost_s),) = released.sql(
            "select function, cost_s from findings where kind = 'hottest'"
        )
        ((cpu_s,),) = released.sql("select self_s from functions where function = ?", function)
        assert (function, cost_s) == ("multiply_matrices", approx(cpu_s, rel=0.05))
    assert "It is hot." in released.perflow("report", "tag:baseline")


def test_finding_again_gives_what_publishing_gave(kept, tmp_path):
    copy = KeptRuns(shutil.copytree(kept.store.root, tmp_path / "store"))
    shutil.rmtree(copy.store.own.nodes)
    copy.perflow("process", "--findings", "all")
    query = "select * replace (round(cost_s, 9) as cost_s) from findings order by all"
    assert copy.sql(query) == kept.sql(query)


def test_a_finding_that_no_longer_holds_goes(empty, monkeypatch):
    empty.publish("imbalance", "low_ipc")
    monkeypatch.setattr(stage, "all_rules", lambda: [rule("imbalance", "low_ipc")(lambda _: [])])
    empty.perflow("process", "--findings", "imbalance")
    assert empty.sql("select kind from findings") == [("low_ipc",)]


@pytest.mark.parametrize(
    "find",
    [
        lambda run: [1 / 0],
        lambda run: run.rows(Hottest, "select run_id, no_such_column from runs"),
        lambda run: [Finding("faulty", "not a number", "", "", "")],
        lambda run: [Finding("undeclared", 1, "", "", "")],
    ],
)
def test_a_rule_that_fails_loses_only_its_own_finding(empty, add_rules, caplog, find):
    add_rules(rule("faulty")(find))
    empty.publish("imbalance")
    assert list(empty.findings("imbalance")) == ["imbalance"]
    assert f"the rule for faulty failed on run {run_id('imbalance')}" in caplog.text


def test_a_query_that_fails_for_one_run_serves_the_others(empty, add_rules):
    @rule("fussy")
    def fussy(run):
        query = """select run_id, if(app = 'sleep', error('no'), app) as function, 1 as seconds
            from runs"""
        return [Finding("fussy", 0, row.function, "", "") for row in run.rows(Hottest, query)]

    add_rules(fussy)
    empty.publish("asleep", "high_ipc")
    assert empty.sql("select message from findings") == [("crowd",)]
