"""The workflow's maintenance, its use as a module, and what killing or doubling it does."""

import json
import os
import re
import shutil
import signal
import time

import pytest
import yaml
from pytest import approx

from harness.nodefiles import add_copy, make_slowdown
from harness.user import User, wait_until
from perflow.errors import UsageError
from perflow.resources import packaged
from perflow.workflow.settings import Settings, load_settings

DAY_S = 24 * 3600
MODULE = """
import subprocess

module perflow:
    snakefile: subprocess.check_output(["perflow", "path", "workflow"], text=True).strip()
    config: {"digest_days": 0, "regression_percent": 0, "accounting": False}

use rule * from perflow as perflow_*

rule count:
    default_target: True
    input: rules.perflow_all.input
    output: "count.csv"
    shell: "ls $PERFLOW_STORE/*/pending | wc -l > {output}"
"""


def test_lint_asks_only_for_conda_and_every_rule_has_a_log(fresh):
    result = fresh.perflow("process", "--", "--lint", code=1)
    lints = re.findall(r"^ +\* (.*):$", result.stdout + result.stderr, re.MULTILINE)
    assert set(lints) == {"Specify a conda environment or container for each rule."}


def test_the_schema_and_the_manual_have_every_setting():
    schema = yaml.safe_load(packaged("workflows/config.schema.yaml").read_text())
    assert schema["properties"].keys() == Settings.__dataclass_fields__.keys()
    manual = (packaged("workflows").parent / "docs/workflow.md").read_text()
    assert [key for key in schema["properties"] if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    "config", [{"batch_files": 0}, {"users": "everyone"}, {"digest_days": "7"}, {"work": "{x}"}]
)
def test_a_wrong_setting_is_named(config):
    with pytest.raises(UsageError, match=f"setting {next(iter(config))} is wrong"):
        load_settings(config)


def test_as_a_module_in_a_directory_that_is_kept(fresh):
    def metadata():
        return len(list(fresh.folder.glob(".snakemake/metadata/*")))

    (fresh.folder / "Snakefile").write_text(MODULE)
    fresh.execute("snakemake", "--cores", 2, env={"XDG_CACHE_HOME": fresh.folder / "cache"})
    assert (fresh.folder / "count.csv").read_text() == "0\n"
    before = metadata()
    fresh.profile("true")
    fresh.execute("snakemake", "--cores", 2, env={"XDG_CACHE_HOME": fresh.folder / "cache"})
    assert not list(fresh.own.glob("pending/*"))
    assert fresh.value("select count(*) from runs") == 4
    assert metadata() == before > 0


def test_killed_and_then_started_twice_it_loses_and_doubles_nothing(
    fresh, published, tmp_path_factory
):
    command = "perflow", "process", "--", "--config", "batch_files=1", "digest_days=0"
    with fresh.start(*command, start_new_session=True) as process:
        wait_until(lambda: list(fresh.own.glob("tables/*/*")))
        os.killpg(process.pid, signal.SIGKILL)
    assert list(fresh.own.glob("pending/*"))
    assert len(list(fresh.own.glob("work/*"))) == 1

    twins = [fresh.start(*command) for _ in range(2)]
    said = [twin.communicate(timeout=180)[1] for twin in twins]
    assert [twin.returncode for twin in twins] == [0, 0], said
    assert not [*fresh.own.glob("pending/*"), *fresh.own.glob("work/*")]
    other = User(tmp_path_factory.mktemp("undisturbed"))
    shutil.copytree(published, other.store)
    assert fresh.tables() == other.tables()


def test_a_regression_is_announced_once_and_a_digest_is_written_each_period(user, apps):
    model = make_slowdown(user, apps)
    said = user.perflow("process").stderr
    assert re.search(r"frames has taken 900 % longer since .* --like r0003`", said)
    (found,) = json.loads((user.own / "reports/regressions.json").read_text())["regressions"]
    assert (found["app"], found["runs_since"], found["step"]["run_id"]) == ("frames", 3, "r0003")
    assert "leaf" in [cause["name"] for cause in found["step"]["causes"]]

    (path,) = user.own.glob("reports/digest-*.json")
    digest = json.loads(path.read_text())
    hours = user.value("select sum(elapsed_s * cpus_allocated) / 3600 from runs")
    assert [(app["app"], app["runs"], app["core_hours"]) for app in digest["apps"]] == [
        ("frames", 6, approx(hours))
    ]
    assert (digest["format"], digest["regressions"]) == (1, [found])
    assert "frames has taken 900 % longer" in path.with_suffix(".html").read_text()
    assert "frames has taken 900 % longer" in user.perflow("digest").stdout

    assert user.perflow("process").stderr == "perflow: there are no new runs to process.\n"
    os.utime(path, (time.time() - 8 * DAY_S,) * 2)
    add_copy(user, model, "r0000", 0, 10)
    said = user.perflow("process").stderr
    assert "the digest of the last 7 days" in said
    assert "longer" not in said


def test_a_run_that_was_looked_at_first_is_still_scanned_for_regressions(user, apps):
    make_slowdown(user, apps)
    user.perflow("list")
    assert not list(user.own.glob("pending/*"))
    assert "frames has taken 900 % longer" in user.perflow("process").stderr
