"""`perflow site check` and `site status`, and two clusters on one store."""

import json
import os

import pytest

from harness.cluster import ClusterUser, sandbox
from harness.faults import hung
from harness.user import needs_root
from perflow.site.checks import run_checks


def checks(cluster, *options, code=0):
    result = cluster.perflow("site", "check", "--format=json", *options, code=code)
    return json.loads(result.stdout)


def test_a_sound_node_passes_with_a_real_step(cluster):
    cluster.store.mkdir()
    cluster.store.chmod(0o1777)
    with cluster.site_settings(store=cluster.store):
        found = {check["name"]: check for check in checks(cluster, "--node", "n2", code=None)}
    assert list(found) == [
        "settings",
        "policy",
        "plugin",
        "permissions",
        "PMU",
        "observer",
        "spool",
        "store",
        "step",
    ]
    assert found["step"]["result"] == "ok"
    assert "on n2" in found["step"]["found"]


@pytest.mark.parametrize(
    ("setting", "name", "said"),
    [
        ({"mode": "automatic"}, "settings", 'line {line}: mode is "automatic". Give one of: off,'),
        ({"auto_percent": "150"}, "settings", "line {line}: auto_percent"),
        ({"runtime": "/gone.so"}, "permissions", "/gone.so is missing"),
        ({"spool": "/tmp"}, "spool", "Others can write"),
        ({"spool": "/no/such/place"}, "spool", "No such file"),
        ({"store": "/no/such/place"}, "store", "does not exist"),
        ({"store": "/tmp", "staff_group": "games"}, "store", "not handed down"),
    ],
    ids=str,
)
def test_each_failure_has_a_remedy(cluster, setting, name, said):
    line = len(cluster.config.read_text().splitlines()) + 1
    with cluster.site_settings(**setting):
        failed = [
            c for c in checks(cluster, code=1) if (c["name"], c["result"]) == (name, "failed")
        ]
    assert said.format(line=line) in failed[0]["found"]
    assert all(check["remedy"] for check in failed)


def test_a_python_without_perflow_fails_the_step(cluster):
    cluster.store.mkdir(mode=0o700)
    with cluster.site_settings(python="/bin/false", store=cluster.store):
        last = checks(cluster, code=1)[-1]
    assert (last["name"], last["result"]) == ("step", "failed")
    cluster.perflow("collect")


@needs_root
def test_a_store_that_hangs_fails_in_time(cluster):
    with hung(cluster.folder / "disk") as disk, cluster.site_settings(store=disk):
        assert "did not answer" in checks(cluster, code=1)[-1]["found"]


def test_status_has_coverage_gaps_and_backlog(user, apps):
    with sandbox(user) as environment:
        cluster = ClusterUser(user.folder, environment)
        cluster.srun("true")
        cluster.srun("--perflow", apps.split, 0.3)
        with cluster.site_settings(exclude_programs="split"):
            cluster.srun("--perflow", apps.split, 0)
        cluster.perflow("list")
        with cluster.site_settings(mode="auto"):
            cluster.srun("-N2", "true")
            cluster.srun("--perflow=off", "true")
            cluster.srun("--perflow", "true")
        with cluster.site_settings(mode="auto", auto_percent=0, python="/nonexistent"):
            cluster.srun("true")
            cluster.srun("--perflow", "true")
        status = json.loads(cluster.perflow("site", "status", "--format=json").stdout)
        text = cluster.perflow("site", "status").stdout
    assert {name: n for name, n in status["steps"].items() if n} == {
        "profiled on request": 4,
        "shorter than min_seconds": 2,
        "not asked for": 1,
        "opted out": 1,
        "outside the rollout": 1,
    }
    assert (status["runs"]["runs"], status["omissions"]) == (2, [{"reason": "excluded", "runs": 1}])
    assert 0 < status["runs"]["handler_s"] < status["runs"]["cpu_s"] / 10
    (storage,) = status["storage"]
    assert (storage["waiting_runs"], status["steps_in_spools"]) == (1, 1)
    delivered = sorted(cluster.node_files(), key=lambda path: path.stat().st_mtime)[:3]
    assert storage["samples_bytes"] == sum(path.stat().st_size for path in delivered)
    headings = [line.partition(":")[0] for line in text.splitlines()[1:] if line[:1].isalpha()]
    waste = ["Waste"] if status["waste"] else []
    assert headings == ["Coverage", "Lost", "Overhead", *waste, "Backlog", "Storage"]


def test_two_clusters_on_one_store(user):
    for name in ("east", "west"):
        user.perflow("sandbox", "--nodes", 1, "--name", name, "srun", "--perflow", "true")
    assert user.sql("select cluster, job_id, len(run_ids) from jobs order by 1") == [
        ("east", 1, 1),
        ("west", 1, 1),
    ]


def test_a_store_whose_hard_links_become_symbolic_is_noticed(user, monkeypatch):
    user.store.mkdir(mode=0o700)
    (config := user.folder / "perflow.conf").write_text(f"store = {user.store}\n")
    monkeypatch.setenv("PERFLOW_CONFIG", str(config))
    monkeypatch.setattr(os, "link", os.symlink)
    found = [check.found for check in run_checks(None, with_step=False) if check.name == "store"]
    assert any("becomes a symbolic one" in each for each in found)
    assert not list(user.store.iterdir())
