"""The workflow, processing on demand, and a store that has been hurt."""

import json
import re
import shutil

import pytest

from harness.nodefiles import rewrite
from harness.user import User
from perflow.formats.spool_folder import import_files
from perflow.store.paths import Store


def log_entries(user):
    return sorted(user.own.glob("log/*.json"))


def test_the_workflow_gives_the_same_tables_as_processing_on_demand(
    fresh, published, tmp_path_factory
):
    assert "published 3 runs" in fresh.perflow("process").stderr
    assert not list(fresh.own.glob("pending/*"))
    other = User(tmp_path_factory.mktemp("on_demand"))
    shutil.copytree(published, other.store)
    tables = fresh.tables()
    assert tables == other.tables()
    assert all(tables[name] for name in ("runs", "functions", "lines", "path_times"))
    assert not list(fresh.own.glob("work/*"))
    assert not list(fresh.folder.rglob(".snakemake"))


def test_it_does_only_new_work(reader):
    before = log_entries(reader)
    assert "no new runs" in reader.perflow("process").stderr
    assert log_entries(reader) == before
    reader.profile("true")
    assert "published 1 run." in reader.perflow("process").stderr
    assert json.loads(log_entries(reader)[len(before)].read_text())["removed"] == []


def test_arguments_go_to_snakemake(fresh):
    result = fresh.perflow("process", "--", "--dry-run")
    rules = re.findall(r"rule (\w+):", result.stdout + result.stderr)
    maintenance = {"accounting", "compact", "digest", "regressions"}
    assert set(rules) == {"symbolize", "summarize", "findings", "publish", "all", *maintenance}
    assert len(list(fresh.own.glob("pending/*"))) == 3
    said = fresh.perflow("process", "--", "--config", "digest_dais=3", code=1).stderr
    assert 'Did you mean "digest_days"' in said
    assert "the workflow failed" in said


def test_past_20_new_runs_a_command_names_the_workflow(user):
    user.preload("true")
    for number in range(21):
        shutil.copy(user.folder / "out/perflow_mpi_rank_0.pflw", user.folder / "a.pflw")
        import_files(Store(user.store).own, [user.folder / "a.pflw"], number + 1, 0)
    result = user.perflow("sql", "select count(*) from runs")
    assert result.stdout.split()[-1] == "20"
    assert "`perflow process`" in result.stderr
    assert user.perflow("sql", "select count(*) from runs").stdout.split()[-1] == "21"


def test_commands_at_the_same_time_publish_each_run_once(fresh):
    processes = [fresh.start("perflow", "list") for _ in range(4)]
    assert [len(process.communicate()[0].splitlines()) for process in processes] == [4] * 4
    assert fresh.value("select count(*) from functions where function = 'three_quarters'") == 1


@pytest.mark.parametrize(
    ("command", "damage"),
    [
        ("list", lambda data: data[:-100]),
        ("list", lambda data: data[:60] + bytes(400) + data[460:]),
        ("process", lambda data: data[:-100]),
    ],
)
def test_a_damaged_node_file_is_set_aside_and_the_rest_go_on(fresh, damage, command):
    victim = next(fresh.own.glob("nodes/*/*.parquet"))
    victim.write_bytes(damage(victim.read_bytes()))
    assert f"{victim} is damaged" in fresh.perflow(command).stderr
    assert victim.with_suffix(".damaged").exists()
    assert fresh.value("select count(*) from runs") == 2


def test_a_whole_file_that_makes_no_sense_stops_no_other_run(fresh):
    def orphan(table, rows):
        for row in rows if table == "sample" else ():
            row["frame"] = 10**6

    victim = next(fresh.own.glob("nodes/*/*.parquet"))
    rewrite(victim, orphan)
    assert f"the files in {victim.parent} make no run" in fresh.perflow("list").stderr
    assert fresh.value("select count(distinct run_id) from stacks") == 2
    assert fresh.perflow("list").stderr == ""


def test_a_newer_format_is_refused_and_not_misread(reader):
    (entry,) = log_entries(reader)
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"format": 99}))
    assert "Upgrade PerFlow" in reader.perflow("list", code=1).stderr
    reader.own.rename(reader.store / "someone-else")
    assert "are left out" in reader.perflow("list").stderr


def test_every_stored_file_of_ours_carries_its_format(reader):
    files = str(reader.own / "*/*/*.parquet")
    versions = reader.sql(
        "select decode(value) from parquet_kv_metadata(?) where key = 'perflow.format'", files
    )
    assert versions == [("1",)] * len(list(reader.own.glob("*/*/*.parquet")))


def test_a_store_whose_path_looks_like_sql_or_a_pattern(user, apps):
    user.store = user.folder / "it's [a] *store? year=2 {x} $HOME"
    user.environment["PERFLOW_STORE"] = str(user.store)
    user.profile(apps.split, 0.1)
    user.perflow("process")
    assert user.value("select app from runs") == "split"


def test_a_folder_that_is_not_the_user_s_own_is_not_written_to(user):
    (user.folder / "elsewhere").mkdir()
    user.store.mkdir()
    Store(user.store).own.path.symlink_to(user.folder / "elsewhere")
    assert "is not a folder of yours" in user.profile("true").stderr
    assert not list((user.folder / "elsewhere").iterdir())
