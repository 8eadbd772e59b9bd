"""`perflow trace` as it is typed, and the runs that it stores."""

import gzip
import json
import signal
from pathlib import Path

import pytest

from harness.user import User, wait_until

BODY = [(10, 4, 0x1000), (0, 8, 0x8000), (10, 4, 2**64 - 4096), (1, 8, 0x8008)] * 5


def test_each_tool_has_its_name_and_the_run_shows_the_same_again(user, traces):
    folder = traces.write(BODY, BODY[:2])
    words = "--tool", "counts,reuse", "--tool=cache", "--tool=schedule", "--cores=1", "--ll=1M,4"
    said = user.perflow("trace", "analyze", folder, *words, "--tag=a'b", "--format=json").stdout
    found = json.loads(said)
    assert found["counts"].items() >= {
        "threads": 2, "instructions": 11, "unique_instructions": 2, "loads": 6, "stores": 5,
    }.items()  # fmt: skip
    assert [(t["tid"], t["instructions"]) for t in found["counts"]["per_thread"]] == [
        (1, 10), (2, 1),
    ]  # fmt: skip
    assert found["reuse"]["histogram"] == [
        {"distance": 1, "count": 10, "data_count": 10},
        {"distance": 2, "count": 9, "data_count": 0},
    ]
    assert found["cache"]["ll"] == {
        "size_bytes": 2**20, "ways": 4, "accesses": 3, "misses": 3, "miss_rate": 1,
    }  # fmt: skip
    assert found["schedule"]["per_core"][0]["switches"] == 1
    assert json.loads(user.perflow("trace", "report", "tag:a'b", "--format=json").stdout) == found
    table = user.perflow("trace", "report").stdout
    assert "2 threads, 32 records" in table
    assert "0xfffffffffffff000" in table

    user.perflow("trace", "analyze", folder, "--tool=cache", "--line-size=8", "-j1")
    assert user.sql("""
        select kind, spec, line_bytes, cores, unique_instructions, misses
        from runs join trace_analyses using (run_id) join trace_caches using (run_id)
        where cache = 'l1d' order by started_at""") == [
        ("trace", "counts,reuse,cache,schedule", 64, 1, 2, 1),
        ("trace", "cache", 8, None, None, 3),
    ]


def test_a_run_is_listed_reported_and_shared_without_its_paths(user, traces, tmp_path_factory):
    folder = traces.write(BODY)
    found = user.perflow("trace", "analyze", folder, "--tool=all", "--format=json").stdout
    assert json.loads(found)["run_id"] in user.perflow("list").stdout
    user.perflow("export", "--to=perflow", "--redact", "-o", "run.perflow")
    other = User(tmp_path_factory.mktemp("colleague"))
    other.perflow("import", user.folder / "run.perflow")
    shared = json.loads(other.perflow("trace", "report", "--format=json").stdout)
    assert shared == json.loads(found) | {"run_id": shared["run_id"], "path": folder.name}
    assert f"\n{folder.name}: 1 thread, 25 records" in other.perflow("report").stdout
    for words in ("report --html=page", "export --to=folded -o-", "memory", "diff last last"):
        assert "`perflow trace report` shows it" in other.perflow(*words.split(), code=1).stderr


def test_a_stored_run_that_has_lost_a_table_says_so(user, traces):
    user.perflow("trace", "analyze", traces.write(BODY))
    assert user.value("select count(*) from trace_threads") == 1
    (table,) = user.store.rglob("trace_threads.*parquet")
    table.unlink()
    assert "Analyze its trace again" in user.perflow("trace", "report", code=1).stderr


def test_results_outlive_a_store_that_cannot_be_written(user, traces):
    user.store.write_text("not a folder")
    words = "trace", "analyze", traces.write(BODY), "--tool=reuse", "--format=csv"
    done = user.perflow(*words, code=1)
    assert done.stdout == "distance,count,data_count\n1,9,9\n2,8,0\n"
    assert str(user.store) in done.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--tool=caches"], 'no tool "caches"'),
        (["--cores=2", "--max-load-imbalance=0.5"], "1 or more, or 0"),
        (["--cores=2", "--max-load-imbalance=nan"], "1 or more, or 0"),
        (["--cores=1025"], "1<=x<=1024"),
        (["--line-size=48"], "power of two"),
        (["--tool=all", "--format=csv"], "one tool"),
    ],
)
def test_wrong_usage(user, words, said):
    assert said in user.perflow("trace", "analyze", ".", *words, code=2).stderr


def test_a_truncated_file_stores_nothing(user, traces):
    (user.folder / "cut.trace").write_bytes(traces.thread(BODY)[:100])
    done = user.perflow("trace", "analyze", "cut.trace", code=1)
    assert done.stderr.startswith("perflow: cut.trace, offset 96: it is truncated inside a record")
    assert not done.stdout
    assert not user.store.exists()


def test_an_interrupt_stops_workers_that_run_wait_or_idle(user, traces):
    # Each access is of 16,384 lines, so it would take hours.
    slow = gzip.compress(traces.pack([(10, 4, 0), (0, 65535, 0)]) * 50_000)
    folder = traces.write(traces.pack(BODY) * 30_000)
    (folder / "slow.trace.gz").write_bytes(gzip.compress(traces.thread([], 2)[:36]) + slow * 1000)
    words = "--tool=cache", "--line-size=4", "--cores=3"
    with user.start("perflow", "trace", "analyze", folder, *words) as process:
        try:
            wait_until(lambda: len(list(Path(f"/proc/{process.pid}/task").iterdir())) >= 4)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "\nAborted!\n")
        finally:
            process.kill()
    assert not user.store.exists()
