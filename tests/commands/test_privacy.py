"""What a user would not want seen stays out of the store, and what they delete is gone."""

import shutil
import stat
import zipfile

import pyarrow.parquet as pq
import pytest

import perflow
from harness.apps import ROOT
from harness.nodefiles import make_slowdown, rewrite
from harness.stores import as_released
from perflow.store import log, pending
from perflow.store.paths import Store, UserFolder

ARGUMENTS = "--steps=40", "--password=hunter2", "--api-key", "hunter3", "pg://u:hunter4@db/x"
KEPT = ["--steps=40", "--password=MASKED", "--api-key", "MASKED", "pg://MASKED@db/x"]


def text_of(path):
    if path.suffix == ".parquet":
        return str(pq.ParquetFile(path).read().to_pylist())
    return path.read_bytes().decode(errors="replace")


def holders(folder, word):
    """The files that have the word in their path or their content."""
    paths = [path for path in folder.rglob("*") if "binaries" not in path.parts]
    return [p for p in paths if word in p.name or (p.is_file() and word in text_of(p))]


def make_everything(user):
    """Returns a folder with each kind of output in it."""
    made = user.folder / "made"
    made.mkdir()
    user.perflow("report", "--html", made / "report.html")
    user.perflow("export", "--to", "perflow", "-o", user.folder / "run.perflow")
    zipfile.ZipFile(user.folder / "run.perflow").extractall(made)
    for name, command in {
        "json": ["report", "--format=json"],
        "sql": ["sql", "from runs, processes", "--format=csv"],
    }.items():
        (made / name).write_text(user.perflow(*command).stdout)
    return made


def test_credentials_never_leave_the_node(user, apps):
    script = f"{apps.split} 0.1 1 --token hunter5; :"
    user.profile("sh", "-c", script, "sh", *ARGUMENTS, env={"OMP_LICENSE_KEY": "hunter6"})
    made = make_everything(user)
    assert holders(user.store, "hunter") == holders(made, "hunter") == []
    assert user.value("select command from runs").endswith(" ".join(KEPT))
    assert "OMP_LICENSE_KEY=MASKED" in user.value("select environment from runs")


def leak(table, rows):
    for row in rows:
        if "arguments" in row:
            row["arguments"] = ["split", *ARGUMENTS][table == "runs" :]
        if "command" in row:
            row["command"] = " ".join(["split", *ARGUMENTS])


def test_an_older_run_is_masked_when_it_is_read(user, apps):
    user.profile(apps.split, 0.1)
    user.perflow("list")
    as_released(UserFolder(user.own), leak)
    assert holders(user.own / "tables", "hunter")
    assert user.value("select arguments from runs") == KEPT
    assert holders(make_everything(user), "hunter") == []

    user.perflow("process")
    live = [user.own / "tables" / file.name for file in log.read(UserFolder(user.own)).files]
    assert not set(live) & set(holders(user.own / "tables", "hunter"))
    assert user.value("select arguments from runs") == KEPT


def test_an_older_node_file_is_masked_as_it_is_processed(user, apps):
    user.profile(apps.split, 0.1)
    rewrite(next(user.own.glob("nodes/*/*")), leak)
    assert user.value("select arguments from runs") == KEPT
    assert holders(user.own / "tables", "hunter") == []


def test_a_project_s_group_loses_the_access_that_the_release_gave_it(user):
    user.store.mkdir()
    user.store.chmod(0o2775)
    own = Store(user.store).own.path
    shutil.copytree(ROOT / "tests/stores/format-1/user", own)
    own.chmod(0o2750)
    user.perflow("list")
    assert stat.S_IMODE(own.stat().st_mode) & 0o077 == 0


def test_a_deleted_run_is_in_no_file(reader):
    run_id = reader.value("select run_id from runs where tag = 'Base Line'")
    reader.perflow("tag", run_id, "embargoed")
    reader.perflow("process")
    before = reader.tables()
    assert {path.relative_to(reader.own).parts[0] for path in holders(reader.own, run_id)} >= {
        *("nodes", "tables", "notes")
    }

    assert f"deleted run {run_id}" in reader.perflow("delete", "--yes", "tag:embargoed").stderr
    assert holders(reader.own, run_id) == holders(reader.own, "embargoed") == []
    kept = {name: [row for row in rows if run_id not in row] for name, rows in before.items()}
    assert reader.tables() == kept
    reader.perflow("process", "--again", "all")
    assert reader.tables() == kept


def test_reports_forget_a_deleted_run(user, apps):
    make_slowdown(user, apps)
    user.perflow("process")
    assert len(holders(user.own / "reports", "r0003")) >= 2
    user.perflow("delete", "--yes", "r0003", "r0001")
    assert holders(user.own, "r0003") == holders(user.own, "r0001") == []
    assert user.value("select count(*) from runs") == 4


@pytest.mark.parametrize("words", [["last"], ["--yes", "last", "tag:none"]])
def test_nothing_is_deleted_without_consent_or_with_a_mistake(reader, words):
    reader.perflow("delete", *words, code=1)
    assert reader.value("select count(*) from runs") == 3


def test_a_node_s_late_file_does_not_bring_a_run_back(user):
    user.profile("true")
    (path,) = user.own.glob("nodes/*/*")
    content, run_id, folder = path.read_bytes(), path.parent.name, UserFolder(user.own)
    user.perflow("delete", "--yes", "last")
    path.parent.mkdir()
    pending.node_path(folder, run_id, "late").write_bytes(content)
    pending.mark(folder, run_id, "late")
    assert user.value("select count(*) from runs") == 0
    assert holders(user.own, run_id) == []


def test_a_deleted_run_can_be_imported_again(reader):
    reader.perflow("export", "last", "--to", "perflow", "-o", "run.perflow")
    for _ in range(2):
        reader.perflow("import", "run.perflow")
        assert reader.value("select count(*) from runs") == 4
        reader.perflow(
            "delete", "--yes", reader.value("select arg_max(run_id, stored_at) from runs")
        )
        assert reader.value("select count(*) from runs") == 3


def test_deleting_beside_other_commands(fresh):
    first, second, kept = sorted(path.name for path in fresh.own.glob("nodes/*"))
    commands = [["process"], ["delete", "-y", first], ["list"], ["delete", "-y", second]]
    commands += [["tag", kept, "kept"], ["sql", "from stacks"]]
    processes = [fresh.start("perflow", *command) for command in commands]
    said = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 6, said
    assert fresh.sql("select distinct run_id, tag from runs full join stacks using (run_id)") == [
        (kept, "kept")
    ]
    assert holders(fresh.own, first) == holders(fresh.own, second) == []


def test_an_open_connection_outlives_a_deletion(reader):
    with perflow.connect(reader.store) as connection:
        query = "select count(distinct run_id) from runs join stacks using (run_id)"
        assert connection.sql(query).fetchall() == [(3,)]
        reader.perflow("delete", "--yes", "last")
        assert connection.sql(query).fetchall() == [(2,)]
