"""`perflow trace analyze -- CMD`, which must equal recording first."""

import json

import pytest


def without_circumstances(found):
    """Pids differ from run to run, so each is replaced by its order of appearance."""
    ids = {}

    def cleaned(value):
        if isinstance(value, list):
            return [cleaned(each) for each in value]
        if not isinstance(value, dict):
            return value
        return {
            key: ids.setdefault(field, len(ids)) if key in ("pid", "tid") else cleaned(field)
            for key, field in value.items()
            if key not in ("run_id", "path", "analysis_s")
        }

    return cleaned(found)


def test_it_gives_what_recording_first_gives_and_leaves_no_trace(user, walks):
    words = "trace", "analyze", "--tool=all", "--ll=64K,4", "--format=json"
    before = set(user.folder.rglob("*"))
    live = user.perflow(*words, "--no-store", "--", walks, "matrix", "fail", code=7)
    assert "walked\n" in live.stderr
    assert not [path for path in set(user.folder.rglob("*")) - before if "trace" in path.name]
    user.perflow("trace", "record", "-oout", walks, "matrix", "fail", code=7)
    recorded = json.loads(user.perflow(*words, "--", "out").stdout)
    assert recorded["cache"]["ll"]["misses"] > 30_000
    assert without_circumstances(json.loads(live.stdout)) == without_circumstances(recorded)


def test_each_thread_keeps_its_own_caches_and_distances(user, walks):
    """Parent and child run by turns here, and one after the other from their files."""

    def results(*what):
        words = "trace", "analyze", "--tool=counts,reuse,cache", "--format=json", "-j1"
        found = json.loads(user.perflow(*words, *what).stdout)
        threads = sorted(found["cache"]["per_thread"], key=lambda each: each["l1d_store_misses"])
        return without_circumstances([found["reuse"], threads])

    user.perflow("trace", "record", "-oout", walks, "orphan")
    assert results("--", walks, "orphan") == results("out")


def test_the_run_is_stored_and_shown_again(user, walks):
    done = user.perflow("trace", "analyze", "--tool=all", "--tag=now", "--", walks, "threads")
    assert done.stdout.startswith("walked\nwalks: 4 threads")
    assert user.perflow("trace", "report", "tag:now").stdout == done.stdout.removeprefix("walked\n")
    assert user.sql("select app, path from runs join trace_analyses using (run_id)") == [
        ("walks", None)
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["./app", "input"], "put -- before it"),
        (["--cores=2", "--", "true"], "Record the trace first"),
        (["--region=solve", "."], "is recorded already"),
        (["--", "srun", "./app"], "srun … perflow trace analyze -- ./app"),
    ],
)
def test_wrong_usage(user, walks, words, said):
    assert said in user.perflow("trace", "analyze", *words, code=2).stderr
