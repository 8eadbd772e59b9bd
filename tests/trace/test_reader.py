"""`perflow.read_trace`, as a tool of one's own uses it."""

import re
import sys

import duckdb
import pytest

import perflow
from harness.apps import ROOT

BODY = [(10, 4, 16), (0, 8, 4096), (28, 2, 77), (17, 1, 3), (1, 2, 8192), (29, 3, 20), (2, 1, 64)]


def test_each_record_has_its_thread_and_its_instruction(traces):
    batches = list(perflow.read_trace(traces.write(BODY, BODY[:1], pid=9)))
    assert [[tuple(row.values()) for row in batch.to_pylist()] for batch in batches] == [
        [
            (None, 9, 1, "instruction", 16, 16, 4),
            (None, 9, 1, "load", 16, 4096, 8),
            (None, 9, 1, "instruction", 20, 20, 3),
            (None, 9, 1, "store", 20, 8192, 2),
            (None, 9, 1, "repeat", 20, 20, 3),
            (None, 9, 1, "prefetch", 20, 64, 1),
        ],
        [(None, 9, 2, "instruction", 16, 16, 4)],
    ]


@pytest.mark.parametrize("cores", [None, 3])
def test_duckdb_counts_what_the_counts_tool_does(traces, real, cores):
    records = perflow.read_trace(real("threadsig.x64"), cores)  # noqa: F841
    rows = duckdb.sql("""
        select tid, count(*) filter (kind = 'instruction'), count(*) filter (kind = 'load'),
            list(distinct core)
        from records group by 1 order by 1""").fetchall()
    threads = traces.analyze(real("threadsig.x64"), ("counts",)).counts.per_thread
    assert [row[:3] for row in rows] == [(t.tid, t.instructions, t.loads) for t in threads]
    assert {core for row in rows for core in row[3]} == ({0, 1, 2} if cores else {None})


def test_a_damaged_trace_or_a_wrong_argument_is_an_error(traces):
    (file := traces.folder() / "cut.trace").write_bytes(traces.thread(BODY)[:100])
    with pytest.raises(perflow.PerFlowError, match="truncated"):
        list(perflow.read_trace(file))
    with pytest.raises(perflow.PerFlowError, match="whole number"):
        perflow.read_trace(file, cores=0)
    with pytest.raises(perflow.PerFlowError, match="no trace files"):
        perflow.read_trace(traces.folder())


@pytest.mark.parametrize("cores", [None, 2])
def test_a_script_may_end_with_its_reader_half_read(traces, user, cores):
    folder = traces.write(*[traces.pack(BODY) * 200_000] * 2, packed=True)
    script = (
        f"import perflow; kept = perflow.read_trace('{folder}', {cores}); kept.read_next_batch()"
    )
    assert user.execute(sys.executable, "-c", script).stderr == ""


def test_the_manual_s_tool(user, walks):
    (script,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/trace.md").read_text(), re.DOTALL)
    assert len(script.strip().splitlines()) <= 10
    user.perflow("trace", "record", "-o", "app.trace", walks, "matrix")
    lines = user.execute(sys.executable, "-c", script).stdout.splitlines()
    # Along the rows, each store follows the last. Down a column, it is 256 doubles on.
    assert [line.split()[1:] for line in lines[:2]] == [["8", "32767"], ["2048", "32512"]]
