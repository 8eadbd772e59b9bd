"""Several users on one cluster and one store, with root as their administrator."""

import json
import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.site import ask
from perflow.store import log
from perflow.store.paths import UserFolder

WHOSE = "select user_name, app from runs order by all"


def test_each_user_reads_their_own_runs_and_staff_read_all(site):
    first, second, staff = map(site.user, ("nobody", "daemon", site.STAFF))
    with site.root.site_settings(mode="auto", min_seconds=0):
        first.srun("sleep", 0)
        site.root.settle()
        with second.site_settings(python="/nonexistent"):
            second.srun("true")
    site.root.perflow("collect", "--all-users")
    site.root.perflow("process", "--all-users")

    assert ask(staff, WHOSE) == [("daemon", "true"), ("nobody", "sleep")]
    assert ask(first, WHOSE) == [("nobody", "sleep")]
    assert ask(second, WHOSE) == [("daemon", "true")]
    assert "Permission denied" in second.execute("ls", site.store / "nobody", code=2).stderr
    assert "Permission denied" in staff.execute("touch", site.store / "nobody/x", code=1).stderr
    for path in site.store.glob("*/**/*"):
        assert (path.owner(), path.group()) == (path.relative_to(site.store).parts[0], site.STAFF)
        assert not path.stat().st_mode & 0o027

    status = json.loads(staff.perflow("site", "status", "--format=json").stdout)
    assert status["steps"]["profiled automatically"] >= 2
    assert (status["runs"]["automatic"], status["runs"]["users"], status["steps_in_spools"]) == (
        2,
        2,
        None,
    )
    assert {each["user_name"] for each in status["storage"]} == {"nobody", "daemon"}
    assert "1 user whose runs you cannot read" in first.perflow("site", "status").stdout
    assert list(site.store.glob("nobody/tallies/*.json"))


def test_a_run_is_its_file_s_owner_s_whatever_it_says(site):
    forger, staff = site.user("daemon"), site.user(site.STAFF)
    forger.srun("--perflow", "true")
    forger.perflow("list")
    folder = UserFolder(site.store / "daemon")
    base = log.read(folder)
    (file,) = (file for file in base.files if file.table == "runs")
    path = folder.tables / file.name
    rows = pq.read_table(path)
    place = rows.schema.get_field_index("user_name")
    with path.open("r+b") as content:
        content.truncate()
        pq.write_table(rows.set_column(place, "user_name", pa.array(["root"])), content)
    (entry,) = folder.log.iterdir()
    saved = json.loads(entry.read_text())
    saved["files"] = [log.describe(folder, each.name)._asdict() for each in base.files]
    entry.write_text(json.dumps(saved))
    assert ask(staff, WHOSE) == [("daemon", "true")]

    # Nor can a user show another's files as their own, or hang staff's queries.
    other = site.user("nobody")
    script = f"""umask 027; mkdir -p {site.store}/nobody/log; cd {site.store}/nobody
        ln -s ../daemon/tables tables; mkfifo log/0000000002.json; cat >log/0000000001.json"""
    with entry.open() as text:
        other.execute("sh", "-ec", script, stdin=text)
    assert ask(staff, WHOSE) == [("daemon", "true")]


@pytest.mark.parametrize("planted", ["ln -s {trap} {name}", "mkdir -m 777 {name}"])
def test_a_name_that_another_user_took_first_gets_nothing(site, planted):
    victim, other = site.user("daemon"), site.user("nobody")
    trap, name = other.folder / "trap", site.store / "daemon"
    other.execute(
        "sh", "-ec", f"chmod 755 .; mkdir -m 777 {trap}; " + planted.format(trap=trap, name=name)
    )
    result = victim.srun("--perflow", "echo", "ran")
    assert (result.stdout, "not a folder of yours" in result.stderr) == ("ran\n", True)
    site.root.perflow("collect", "--all-users", code=1)
    assert "not a folder of yours" in victim.perflow("process", code=1).stderr
    assert not list(trap.iterdir())
    assert not list(name.iterdir())
    assert f"{name} is not a folder of a user" in site.root.perflow("site", "check", code=1).stdout

    other.execute("rm", "-r", name)
    site.root.perflow("collect", "--all-users")
    assert ask(victim, WHOSE) == [("daemon", "echo")]


def test_a_spool_that_others_could_prepare_is_not_used(site, public):
    victim, other = site.user("daemon"), site.user("nobody")
    spool = Path(tempfile.mkdtemp(dir=public))
    spool.chmod(0o1777)
    other.execute("ln", "-s", other.folder, spool / str(pwd.getpwnam("daemon").pw_uid))
    with site.root.site_settings(spool=spool):
        assert "others can write to it" in victim.srun("--perflow", "true").stderr
        site.root.perflow("collect", "--all-users")
    assert (other.folder.owner(), os.listdir(other.folder)) == ("nobody", ["tmp"])


def test_a_job_s_links_and_variables_give_its_collector_no_rights(site, public):
    user = site.user("daemon")
    secret = Path(tempfile.mkdtemp(dir=public)) / "roots"
    secret.write_text("unchanged")
    (user.folder / "sitecustomize.py").write_text(f"open('{user.folder}/hijacked', 'w')")
    shutil.chown(user.folder / "sitecustomize.py", "daemon")
    script = f"""cd $PERFLOW_SPOOL_DIR
        for name in step.ending step.job 1-1.spool; do ln -sf {secret} $name; done"""
    variables = f"--export=ALL,PYTHONPATH={user.folder},PYTHONHOME=/none,LD_LIBRARY_PATH=/none"
    user.srun("--perflow", variables, "sh", "-c", script)
    site.root.perflow("collect", "--all-users", code=None)
    assert (secret.read_text(), secret.owner()) == ("unchanged", "root")
    assert not (user.folder / "hijacked").exists()
    assert ask(user, "select lost_processes from runs") == [("1",)]


def test_a_project_s_group_cannot_read_its_members_runs(site):
    """The project's folder is setgid, as such folders are, but its group is not the staff's."""
    member, colleague = site.user("nobody"), site.user("daemon")
    shutil.chown(site.store, group="daemon")
    member.srun("--perflow", "true")
    member.profile("true")
    assert ask(member, WHOSE) == [("nobody", "true")] * 2
    assert "Permission denied" in colleague.execute("ls", site.store / "nobody", code=2).stderr
    assert ask(colleague, WHOSE) == []


def test_one_user_s_damaged_table_leaves_the_staff_all_else(site):
    first, second, staff = map(site.user, ("nobody", "daemon", site.STAFF))
    for user in (first, second):
        user.profile("true")
        user.perflow("list")
    (path,) = site.store.glob("nobody/tables/*/runs.*")
    with path.open("r+b") as file:
        file.write(bytes(200))
    result = staff.perflow("sql", WHOSE, "--format=csv")
    assert (result.stdout.split()[1:], path.name in result.stderr) == (["daemon,true"], True)
    first.perflow("process")
    assert ask(staff, WHOSE) == [("daemon", "true"), ("nobody", "true")]
