"""The site's queries give the same from a user's extract as from their tables."""

import json
import os
import pwd
import shutil

import pyarrow.parquet as pq
import pytest

from harness.histories import copy_of, publish, rows_of_only_run
from perflow.analysis.named_queries import named_queries
from perflow.store import extract, extraction, log, retention
from perflow.store.paths import Store, UserFolder
from perflow.store.site_views import SiteViews

OLD, SLOW = "ra00000000000099", "rb00000000000001"


def _solver(model, n):
    facts = {"app": "solver", "elapsed_s": 1000 if n < 4 else 2000, "finding": ("sleep", 50 + n)}
    return copy_of(model, f"ra{n:014}", 50 - 6 * n, **facts)


@pytest.fixture(scope="module")
def history(ring_store, tmp_path_factory):
    model, store = rows_of_only_run(ring_store), tmp_path_factory.mktemp("history")
    gpu = {"host": "n1", "uuid": "GPU-1", "busy_fraction": 0.25, "is_used": True}
    copies = [
        *(_solver(model, n) for n in range(8)),
        copy_of(model, OLD, 90, app="old", omissions=["seccomp"]),
        copy_of(model | {"gpus": [gpu]}, SLOW, 2, app="fold", hosts=[("n1", 10), ("n2", 15)]),
    ]
    publish(store, pwd.getpwuid(os.geteuid()), copies)
    return store


@pytest.fixture
def folder(user, history):
    """Which staff can read, and which has its extract."""
    shutil.copytree(history, user.store)
    user.store.chmod(0o3777)
    extraction.refresh(folder := UserFolder(user.own))
    return folder


def _rounded(text):
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))


def named(user, name, days=30):
    more = ["-p", "library=lib"] if name == "library" else []
    result = user.perflow("sql", "-n", name, "-p", f"days={days}", *more, "--format=json")
    return _rounded(result.stdout), result.stderr


def run_ids(folder):
    tables = [pq.read_table(path) for path in folder.extract.glob("*.parquet")]
    return {run_id for table in tables for run_id in table["run_id"].to_pylist()}


def status(user, days):
    (user.folder / "perflow.conf").write_text(f"store = {user.store}\n")
    words = "site", "status", "--days", days, "--format=json"
    config = {"PERFLOW_CONFIG": user.folder / "perflow.conf"}
    return _rounded(user.perflow(*words, env=config).stdout)


@pytest.mark.parametrize("days", [30, 365])
def test_every_query_gives_the_same_without_it(user, folder, days):
    def answers():
        return [named(user, name, days) for name in named_queries()], status(user, days)

    assert extract.current(folder)
    with_it = answers()
    assert all(rows for rows, _ in with_it[0])
    assert with_it[1]["storage"][0]["samples_bytes"] > 0
    shutil.rmtree(folder.extract)
    assert answers() == with_it


def test_it_is_read_in_place_of_the_tables_until_they_change(user, folder):
    def files():
        with SiteViews(Store(user.store), 30).connect({"runs"}) as connection:
            return connection.execute("select sql from duckdb_views").fetchall()[0][0]

    assert "/extract/" in files()
    assert "/tables/" not in files()
    user.perflow("tag", OLD, "kept")
    assert "/extract/" not in files()
    user.perflow("process")
    assert "/tables/" not in files()


def test_a_deleted_or_expired_run_leaves_it_at_once(user, folder):
    assert {OLD, SLOW} <= run_ids(folder)
    user.perflow("delete", "--yes", SLOW)
    assert SLOW not in run_ids(folder)
    assert named(user, "slow-nodes")[0] == named(user, "wasted-gpus")[0] == []
    retention.expire(folder, retention.Limits(60, 60, 0))
    assert len(run_ids(folder)) == 8
    assert extract.current(folder)


@pytest.mark.parametrize("name", ["runs.parquet", "index.json"])
@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 2}', None])
def test_damage_to_it_costs_only_time(user, folder, name, content):
    expected, path = named(user, "apps"), folder.extract / name
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    assert named(user, "apps") == expected
    assert extract.is_due(folder)
    extraction.refresh(folder)
    assert not extract.is_due(folder)


def test_it_does_not_hide_a_table_that_was_damaged_before(user, folder):
    user.perflow("tag", OLD, "kept")
    (file,) = (file for file in log.read(folder).files if file.table == "verdicts")
    (folder.tables / file.name).write_bytes(b"")
    extraction.refresh(folder)
    assert not extract.is_due(folder)
    assert not run_ids(folder)
    assert "damaged" in named(user, "apps")[1]


def test_it_has_the_tables_permissions_and_a_private_folder_has_none(folder):
    assert {path.stat().st_mode & 0o777 for path in folder.extract.iterdir()} <= {0o640, 0o600}
    folder.path.chmod(0o700)
    extraction.refresh(folder)
    assert not folder.extract.exists()
