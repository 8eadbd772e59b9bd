"""Whatever ends a writer, and whoever else writes, a reader sees each run whole and once."""

import itertools
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from perflow.store import compaction, deletion, log, pending, segments
from perflow.store.catalog import Catalog
from perflow.store.paths import Store
from perflow.store.schema import from_rows
from perflow.store.tablefile import TableWriter, read_table, run_ids_in, without_runs
from perflow.store.views import views_in
from perflow.tables.catalog import TABLES

KILLED = 9


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def summary(folder, run_id, parts=("n1",)):
    rows = {
        "runs": [{"run_id": run_id, "parts": list(parts)}],
        "hosts": [{"run_id": run_id, "host": part} for part in parts],
    }
    for table, members in rows.items():
        with TableWriter(folder / run_id / f"{table}.parquet", TABLES[table]) as writer:
            writer.add(from_rows(TABLES[table], members))
    return folder / run_id


def stored(folder):
    rows = {"runs": [], "hosts": []}
    for file in log.read(folder).files:
        for batch in read_table(folder.tables / file.name):
            rows[file.table] += batch.to_pylist()
    hosts = sorted((row["run_id"], row["host"]) for row in rows["hosts"])
    assert hosts == sorted((row["run_id"], part) for row in rows["runs"] for part in row["parts"])
    return hosts


def dies_at(step, work):
    """Whether a process that does `work` came to its `step`th change of a file, and died there."""
    if not (pid := os.fork()):
        changes = itertools.count()

        def hook(event, arguments):
            is_change = event in ("os.link", "os.rename", "os.remove", "os.mkdir", "os.rmdir")
            if is_change and next(changes) == step:
                os._exit(KILLED)

        sys.addaudithook(hook)
        code = 1
        try:
            work()
            code = 0
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, KILLED)
    return code == KILLED


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_writer_that_dies_before_any_one_change(store, tmp_path):
    for run_id in "abc":
        segments.publish(store.own, summary(tmp_path, run_id))
    segments.publish(store.own, summary(tmp_path, "d"))
    before = stored(store.own)
    grown = summary(tmp_path / "late", "c", ["n1", "n2"])
    pending.mark(store.own, "c", "n2")
    after = sorted([*before, ("c", "n2")])
    model = store.root.rename(tmp_path / "model")

    def work():
        segments.publish(store.own, grown)
        compaction.compact(store.own)

    for step in itertools.count():
        shutil.rmtree(store.root, ignore_errors=True)
        shutil.copytree(model, store.root)
        has_died = dies_at(step, work)
        is_marked = bool(pending.markers(store.own))
        assert stored(store.own) in ([before, after] if is_marked else [after])
        work()
        assert (stored(store.own), len(log.read(store.own).files)) == (after, 2)
        if not has_died:
            break
    assert step > 15


def test_queries_are_right_before_during_and_after_a_merge(store, tmp_path, monkeypatch):
    for run_id in "abcd":
        segments.publish(store.own, summary(tmp_path, run_id))
    connections, merged = [Catalog(store).connect()], []

    def meanwhile(path, columns=None):
        """As the merge reads each file, someone queries. Once, someone publishes too."""
        if not merged:
            segments.publish(store.own, summary(tmp_path, "e"))
        merged.append(path)
        connections.append(Catalog(store).connect({"runs", "hosts"}))
        return read_table(path, columns)

    monkeypatch.setattr(compaction, "read_table", meanwhile)
    compaction.compact(store.own, quick=True)
    connections.append(Catalog(store).connect())
    query = "select string_agg(run_id, '' order by run_id) from runs join hosts using (run_id)"
    answers = [connection.sql(query).fetchall()[0][0] for connection in connections]
    assert answers == ["abcd", *["abcde"] * 9]
    # Losing the race to that run cost no second merge.
    assert (len(merged), len(log.read(store.own).files)) == (8, 4)


def test_a_writer_that_was_suspended_for_a_day_reads_again(store):
    base = log.read(store.own.prepare())
    assert not log.commit(store.own, replace(base, read_at=time.time() - 86400), [], [])
    assert log.commit(store.own, base, [], [])


def test_a_run_that_is_replaced_keeps_its_tag_and_its_accounting(store, tmp_path):
    segments.publish(store.own, summary(tmp_path, "a"))
    added = {"tag": "t", "state": "NODE_FAIL", "job_state": "NODE_FAIL", "job_energy_j": 5.0}
    segments.amend(store.own, {"a": added})
    segments.publish(store.own, summary(tmp_path / "late", "a", ["n1", "n2"]))
    assert segments.read_runs(store.own, ["parts", *added]).to_pylist() == [
        {"parts": ["n1", "n2"], **added}
    ]


@pytest.mark.parametrize(
    ("query", "views"),
    [
        ("select 1", set()),
        ('from "RUNS" join functions using (run_id)', {"runs", "functions"}),
        ("from main.stacks", {"stacks", "path_samples", "paths", "modules"}),
    ],
)
def test_a_query_gets_the_views_that_it_reads(store, query, views):
    assert views_in(query) == views
    Catalog(store).connect(views).sql(query).fetchall()


def test_each_view_can_be_defined_alone(store):
    names = [name for (name,) in Catalog(store).connect().sql("show tables").fetchall()]
    assert views_in("SHOW TABLES") == set(names) > TABLES.keys()
    for name in names:
        assert Catalog(store).connect(views_in(name)).sql(f"from {name}").fetchall() == []


def test_a_kept_store_of_each_format_opens_whole(user):
    """tests/stores/README.md says how they are made. None of them may ever be changed."""
    for kept in sorted((Path(__file__).parents[1] / "stores").glob("format-*")):
        shutil.rmtree(user.store, ignore_errors=True)
        shutil.copytree(kept / "user", Store(user.store).own.path)
        for line in (kept / "answers.tsv").read_text().splitlines():
            query, answer = line.split("\t")
            assert str(user.sql(query)) == answer, query
        assert "multiply_matrices" in user.perflow("report", "tag:baseline").stdout
        assert user.perflow("diff", "tag:baseline", "last").stderr == ""
    assert user.store.exists()


def test_two_deletions_that_purge_one_replaced_file_at_once(store, tmp_path, monkeypatch):
    for run_id in "abcd":
        segments.publish(store.own, summary(tmp_path, run_id))
    compaction.compact(store.own)
    others = [{"b"}]

    def meanwhile(rows, run_ids):
        if others and "b" in run_ids_in(rows):
            deletion.delete_runs(store.own, others.pop())
        return without_runs(rows, run_ids)

    monkeypatch.setattr(deletion, "without_runs", meanwhile)
    deletion.delete_runs(store.own, {"a"})
    batches = [batch for path in store.own.tables.glob("*/*") for batch in read_table(path)]
    assert (others, set().union(*map(run_ids_in, batches))) == ([], {"c", "d"})
