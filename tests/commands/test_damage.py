"""A store that has been hurt gives no wrong answer in silence, and loses only what is gone."""

import json
import os
import random
import shutil
import time

import pytest

import perflow
from harness.stores import as_released
from harness.user import User
from perflow.store import log, segments
from perflow.store.paths import Store, UserFolder
from perflow.store.schema import from_rows
from perflow.store.tablefile import TableWriter
from perflow.tables.catalog import TABLES

GROUP_ROWS, GROUPS = 1 << 17, 3
COUNT = "select count(distinct function) from functions"


@pytest.fixture(scope="module")
def large_store(tmp_path_factory):
    """One run, whose table of functions has three row groups and some MiB."""
    user, names = User(tmp_path_factory.mktemp("large")), random.Random(1)
    with TableWriter(user.folder / "runs.parquet", TABLES["runs"]) as writer:
        writer.add(from_rows(TABLES["runs"], [{"run_id": "a", "parts": []}]))
    with TableWriter(user.folder / "functions.parquet", TABLES["functions"]) as writer:
        for _ in range(GROUPS):
            rows = [
                {"run_id": "a", "function": names.randbytes(9).hex()} for _ in range(GROUP_ROWS)
            ]
            writer.add(from_rows(TABLES["functions"], rows))
    segments.publish(Store(user.store).own, user.folder)
    return user.store


@pytest.fixture
def table(user, large_store):
    shutil.copytree(large_store, user.store)
    (path,) = user.own.glob("tables/*/functions.*")
    return path


def zero_a_block(path):
    assert path.stat().st_size > 2 * log.TAIL_BYTES
    with path.open("r+b") as file:
        file.seek(20 * 4096)
        file.write(bytes(4096))


def count_functions(user):
    result = user.perflow("sql", COUNT, "--format=csv")
    return int(result.stdout.split()[-1]), result.stderr


@pytest.mark.parametrize("whose", ["own", "another's"])
def test_only_the_damaged_row_group_is_left_out_and_its_file_is_named(user, table, whose):
    assert count_functions(user) == (GROUPS * GROUP_ROWS, "")
    zero_a_block(table)
    if whose != "own":
        user.own.rename(user.store / "another")
    for _ in range(2):
        count, said = count_functions(user)
        assert (count, table.name in said) == ((GROUPS - 1) * GROUP_ROWS, True)


def test_a_released_table_without_checksums_is_left_out_whole(user, table):
    as_released(UserFolder(user.own))
    assert count_functions(user) == (GROUPS * GROUP_ROWS, "")
    with table.open("r+b") as file:
        file.write(bytes(4096))
    count, said = count_functions(user)
    assert (count, table.name in said) == (0, True)


def test_a_sound_table_is_not_read_whole_for_each_query(user, table, monkeypatch):
    count_functions(user)  # the copy has moved its ctime
    offsets, crc32_from = [], log.crc32_from

    def spy(file, offset):
        offsets.append(offset)
        return crc32_from(file, offset)

    monkeypatch.setattr(log, "crc32_from", spy)
    assert user.value(COUNT) == GROUPS * GROUP_ROWS
    assert offsets == [table.stat().st_size - log.TAIL_BYTES]


def test_the_workflow_finds_damage_that_left_the_ctime_alone(user, table):
    zero_a_block(table)
    for path in user.own.glob("log*/*.json"):
        entry = json.loads(path.read_text())
        entry["files"] = [file | {"whole_until_ns": time.time_ns()} for file in entry["files"]]
        path.write_text(json.dumps(entry))
    user.perflow("process")
    count, said = count_functions(user)
    assert (count, table.name in said) == ((GROUPS - 1) * GROUP_ROWS, True)


@pytest.mark.parametrize("command", [["process"], ["process", "--again", "all"]])
@pytest.mark.parametrize("name", ["functions", "runs"])
def test_a_damaged_table_is_rebuilt_with_its_tags(reader, name, command):
    reader.perflow("tag", "last", "baseline")
    whole = reader.tables()
    (file,) = (file for file in log.read(UserFolder(reader.own)).files if file.table == name)
    victim = reader.own / "tables" / file.name
    victim.write_bytes(victim.read_bytes()[::-1])
    result = reader.perflow("sql", "select count(*) from functions join runs using (run_id)")
    assert (result.stdout.split()[-1], str(victim) in result.stderr) == ("0", True)
    reader.perflow(*command)
    assert reader.tables() == whole
    assert reader.perflow("list").stderr == ""


def newest_entries(own):
    return [max(folder.iterdir()) for folder in own.glob("log*")]


LOSSES = {
    "the log": lambda own: shutil.rmtree(own / "log"),
    "the log and its copy": lambda own: [shutil.rmtree(path) for path in own.glob("log*")],
    "the newest entry": lambda own: max(own.glob("log/*")).unlink(),
    "the newest entry and its copy": lambda own: [path.unlink() for path in newest_entries(own)],
    "their content": lambda own: [path.write_text("{") for path in newest_entries(own)],
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_log_hides_no_run_and_no_tag(reader, loss):
    reader.perflow("tag", "last", "baseline")
    reader.profile("true")
    whole = reader.tables()
    shutil.rmtree(reader.own / "nodes")  # as when they have expired
    LOSSES[loss](reader.own)
    assert len(reader.perflow("list").stdout.splitlines()) == 5
    assert reader.tables() == whole
    assert reader.perflow("list").stderr == ""


def test_a_released_store_that_lost_its_log(reader):
    reader.perflow("tag", "last", "baseline")
    whole = reader.tables()
    as_released(UserFolder(reader.own))
    shutil.rmtree(reader.own / "log")
    assert reader.tables() == whole


def test_a_lost_marker_hides_no_run(reader):
    reader.perflow("list")
    reader.profile("true")
    shutil.rmtree(reader.own / "pending")
    assert reader.value("select count(*) from runs") == 4


def test_commits_where_a_hard_link_becomes_a_symbolic_one(fresh, monkeypatch):
    """As on BeeGFS with sysCreateHardlinksAsSymlinks."""
    monkeypatch.setattr(os, "link", os.symlink)
    with perflow.connect(fresh.store) as connection:
        assert connection.sql("select count(*) from runs").fetchall() == [(3,)]
    folder = UserFolder(fresh.own)
    base = log.read(folder)
    assert [log.commit(folder, base, [], []) for _ in range(2)] == [True, False]
    assert not [path for path in fresh.own.rglob("*") if path.is_symlink()]
    listed = fresh.perflow("list")
    assert (len(listed.stdout.splitlines()), listed.stderr) == (4, "")
