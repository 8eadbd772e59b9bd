"""The site's limits of age and size."""

import os
import time

import pytest

from perflow.store.paths import UserFolder
from perflow.store.usage import read_usage

DAY_S = 24 * 3600


@pytest.fixture
def settings(user):
    config = user.folder / "perflow.conf"
    user.environment["PERFLOW_CONFIG"] = str(config)

    def write(**values):
        config.write_text(
            "".join(f"{k} = {v}\n" for k, v in ({"store": user.store} | values).items())
        )

    write()
    return write


def make_run(user, app, days, *, spec="", padding=0):
    before = set(user.store.glob("*/nodes/*/*"))
    user.profile(app, spec=spec, code=None)
    (path,) = set(user.store.glob("*/nodes/*/*")) - before
    if padding:  # Parquet is read from its end, and by offsets from its start
        content = path.read_bytes()
        footer = 8 + int.from_bytes(content[-8:-4], "little")
        path.write_bytes(content[:-footer] + bytes(padding) + content[-footer:])
    os.utime(path, (time.time() - days * DAY_S,) * 2)
    return path


def test_samples_go_first_and_then_summaries_unless_tagged(user, settings):
    paths = [
        make_run(user, "false", 400),
        make_run(user, "uname", 400, spec="tag=baseline"),
        make_run(user, "pwd", 40),
        make_run(user, "true", 1),
    ]
    assert user.value("select count(*) from runs") == 4
    settings(keep_samples_days=30, keep_summaries_days=365)
    assert "deleted the samples of 3 runs, and all of 1 run" in user.perflow("process").stderr
    assert [path.exists() for path in paths] == [False, False, False, True]
    assert user.sql("select app from runs order by 1") == [("pwd",), ("true",), ("uname",)]
    assert user.value("select count(distinct run_id) from processes") == 3
    assert user.perflow("report", "last~1").stdout.startswith("pwd ")
    assert "have expired" in user.perflow("process", "--again", "last~1").stderr


def test_another_store_than_the_site_s_is_left_alone(user, settings):
    path = make_run(user, "true", 400)
    user.perflow("list")
    settings(store="/elsewhere", keep_samples_days=1)
    user.perflow("process")
    assert path.exists()


def test_at_the_cap_runs_wait_until_the_oldest_samples_make_room(user, settings):
    paths = [make_run(user, "true", days, padding=600_000) for days in (2, 1)]
    user.perflow("list")
    settings(store_user_mb=1)
    assert "reached the site's cap of 1 MiB" in user.profile("pwd").stderr
    user.perflow("process")
    assert [path.exists() for path in paths] == [False, True]
    assert read_usage(UserFolder(user.own)).bytes < 2**20
    assert user.perflow("list").stdout.count("pwd") >= 1
    assert user.value("select count(*) from runs") == 3
