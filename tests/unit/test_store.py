import gc
import io
import math
import os
import stat
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflow.analysis.query import select
from perflow.analysis.runs import Run, find_runs, runs_of_same_job, time_outside_steps_s
from perflow.store import binaries, catalog, log, pending
from perflow.store.compaction import compact, how_many_to_merge
from perflow.store.log import TableFile
from perflow.store.nodefile import ROWS_PER_GROUP, NodeWriter
from perflow.store.paths import Store, whole_file
from perflow.store.schema import from_arrays, from_rows
from perflow.store.segments import publish
from perflow.store.tablefile import TableWriter
from perflow.tables.catalog import NODE_TABLES, TABLES


@pytest.fixture
def folder(tmp_path):
    return Store(tmp_path / "store").own.prepare()


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 7)), max_size=40))
def test_the_log_replays_to_what_was_committed(changes):
    with tempfile.TemporaryDirectory() as name:
        folder = Store(Path(name)).own.prepare()
        live = []
        for number, (count, step) in enumerate(changes):
            added = [TableFile(f"s{number}/t{i}.parquet", 1, 2) for i in range(count)]
            removed = live[::step] if step else []
            assert log.commit(folder, log.read(folder), added, removed)
            live = [file for file in live if file not in removed] + added
            assert log.read(folder) == log.LogVersion(number + 1, tuple(live))


def test_of_two_commits_on_one_base_the_second_loses(folder):
    base = log.read(folder)
    first, second = TableFile("a/runs.parquet", 1, 1), TableFile("b/runs.parquet", 1, 1)
    assert log.commit(folder, base, [first], [])
    assert not log.commit(folder, base, [second], [])
    assert log.read(folder).files == (first,)


def publish_runs(folder, *runs):
    with tempfile.TemporaryDirectory() as name:
        with TableWriter(Path(name, "runs.parquet"), TABLES["runs"]) as writer:
            writer.add(from_rows(TABLES["runs"], runs))
        publish(folder, Path(name))
    return catalog.Catalog(Store(folder.path.parent)).connect()


def test_an_older_version_of_a_run_never_replaces_a_newer_one(folder):
    publish_runs(folder, {"run_id": "a", "parts": ["n1", "n2"]}, {"run_id": "b", "parts": ["n1"]})
    store = publish_runs(
        folder, {"run_id": "a", "parts": ["n1"]}, {"run_id": "b", "parts": ["n1", "n2"]}
    )
    assert store.sql("select run_id, len(parts) from runs order by 1").fetchall() == [
        ("a", 2),
        ("b", 2),
    ]


def step(run_id, submitted_s, started_s, elapsed_s, **facts):
    times = {"submitted_at": submitted_s and submitted_s * 10**6, "started_at": started_s * 10**6}
    job = {
        "cluster": "c",
        "job_id": 7,
        "restart": 0,
        "job_cpus": 36,
        "user_name": "u",
        "only_launched": False,
    }
    return {"run_id": run_id, "parts": [], "elapsed_s": elapsed_s} | times | job | facts


def test_overlapping_steps_count_once_and_a_reused_id_is_another_job(folder, caplog):
    store = publish_runs(
        folder,
        step("a", 100, 100, 1000, step_id="batch", state="TIMEOUT"),
        step("b", 100, 200, 300, step_id="0", state="COMPLETED"),
        step("c", None, 400, 200, step_id="1", state="COMPLETED"),
        step("d", 5000, 5000, 100, step_id="0", state="FAILED"),
        step("e", 6000, 6000, 200, step_id="0", state="COMPLETED", restart=1),
    )
    assert store.sql(
        "select run_ids, state, elapsed_s, core_hours from jobs order by 1"
    ).fetchall() == [
        (["a", "b", "c"], "TIMEOUT", 1000, 10),
        (["d"], "FAILED", 100, 1),
        (["e"], "COMPLETED", 200, 2),
    ]
    assert [run.run_id for run in find_runs(store, "7")] == ["d", "e"]
    assert "2 jobs have had the id 7" in caplog.text
    assert (
        time_outside_steps_s(
            runs_of_same_job(store, select(store, Run, "from runs where run_id = 'b'")[0])
        )
        == 600
    )


def test_a_write_that_fails_leaves_nothing(folder):
    with pytest.raises(ZeroDivisionError), whole_file(folder.log / "file") as file:
        file.write(b"%d" % (1 / 0))
    assert os.listdir(folder.log) == []


@pytest.mark.parametrize(
    ("store_mode", "is_staff", "file_mode"),
    [(0o1777, True, 0o600), (0o3777, True, 0o640), (0o3777, False, 0o600), (0o2775, False, 0o600)],
)
def test_only_the_staff_group_may_read(tmp_path, store_mode, is_staff, file_mode):
    tmp_path.chmod(store_mode)
    folder = Store(tmp_path).own.prepare(staff_group=tmp_path.group() if is_staff else "")
    with whole_file(folder.nodes / "run/file"):
        pass
    assert stat.S_IMODE((folder.nodes / "run/file").stat().st_mode) == file_mode
    assert bool(folder.path.stat().st_mode & 0o077) == (file_mode == 0o640)


def test_copies_stay_within_the_cap_and_only_old_ones_make_room(folder):
    def keep(key):
        binaries.Shelf(folder, cap=1000).keep(key, io.BytesIO(bytes(400)))
        return sorted(os.listdir(folder.binaries))

    assert [keep(key) for key in "abc"] == [["a"], ["a", "b"], ["a", "b"]]
    last_week = (time.time() - 7 * 86400,) * 2
    os.utime(binaries.kept_path(folder, "a"), last_week)
    pending.mark(folder, "run", "n1")
    os.utime(folder.pending / "run.n1", last_week)
    assert keep("c") == ["a", "b"]  # a run of that time still needs its names
    pending.unmark(folder, "run", ["n1"])
    assert keep("c") == ["b", "c"]


@given(st.lists(st.integers(1, 10**8), max_size=200))
def test_segments_grow_with_the_logarithm_of_their_bytes(batches):
    sizes = []
    for batch in batches:
        sizes = sorted([*sizes, batch])
        while (count := how_many_to_merge(sizes)) > 1:
            sizes = sorted([sum(sizes[:count]), *sizes[count:]])
        assert len(sizes) <= 2 + math.log(max(1, sum(sizes) / 2**18), 3)
    assert sum(sizes) == sum(batches)


def test_compaction_keeps_every_run_in_few_files_and_old_ones_stay_a_day(folder):
    def files_on_disk():
        return {str(path.relative_to(folder.tables)) for path in folder.tables.glob("*/*")}

    early = publish_runs(folder, {"run_id": "0", "parts": []})
    for number in range(1, 21):
        store = publish_runs(folder, {"run_id": str(number), "parts": []})
        compact(folder)
    assert store.sql("select run_id::int from runs order by 1").fetchall() == [
        (n,) for n in range(21)
    ]
    live = {file.name for file in log.read(folder).files}
    assert len(live) <= 3
    assert early.sql("select run_id from runs").fetchall() == [("0",)]

    for path in (*folder.log.iterdir(), *folder.tables.glob("*/*")):
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    log.remove_replaced(folder)
    assert (files_on_disk(), len(os.listdir(folder.log))) == (live, 1)


@pytest.mark.parametrize("size", [1, 4 << 20, (4 << 20) + 1])
def test_a_copy_is_whole_wherever_its_last_piece_ends(folder, size):
    content = np.random.default_rng(1).bytes(size)
    binaries.Shelf(folder, cap=size).keep("a", io.BytesIO(content))
    assert binaries.kept_path(folder, "a").read_bytes() == content


def test_copies_that_are_made_at_once_share_the_cap(folder):
    shelf = binaries.Shelf(folder, cap=1000)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: shelf.keep(key, io.BytesIO(bytes(300))), "abcdefgh"))
    assert 2 <= len(os.listdir(folder.binaries)) <= 3


@pytest.mark.parametrize("groups", [0, 4], ids=["as it closes", "while it encodes"])
def test_a_full_disk_gives_a_node_file_one_error_and_prints_nothing(capfd, groups):
    times = np.random.default_rng(1).integers(1 << 40, size=ROWS_PER_GROUP)
    samples = from_arrays(NODE_TABLES["sample"], len(times), {"time_us": times})

    def write():
        with open("/dev/full", "wb") as file, closing(NodeWriter(file)) as writer:
            for _ in range(groups):
                writer.add("sample", samples)
            writer.finish()

    with pytest.raises(OSError, match="No space left"):
        write()
    gc.collect()  # Arrow complains of a file that it cannot close as it destroys it
    assert capfd.readouterr().err == ""
