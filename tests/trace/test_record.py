"""Real programs under real Valgrind."""

import json
import os
import re
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from harness.apps import line_of
from harness.user import User
from perflow.errors import PerFlowError, UsageError
from perflow.store.catalog import Catalog
from perflow.store.paths import Store
from perflow.trace.analyze import analyze
from perflow.trace.blocks import Blocks
from perflow.trace.modules import given_module
from perflow.trace.programs import Program, Recording
from perflow.trace.records import RECORD
from perflow.trace.settings import AnalysisSettings, Extent, Geometry
from perflow.trace.writer import ThreadFile

SOURCE = Path(__file__).with_name("walks.c")
CELLS = 128 * 256


@pytest.fixture(scope="module")
def matrix(walks, tmp_path_factory):
    user = User(tmp_path_factory.mktemp("matrix"))
    program = Path(shutil.copy2(walks, user.folder))
    user.perflow("trace", "record", "-o", "100% out", "--", program, "matrix")
    folder = user.folder / "100% out"
    (notes,) = folder.glob("*.json")
    return SimpleNamespace(user=user, program=program, folder=folder, notes=notes)


def test_the_cache_model_agrees_with_cachegrind(matrix, traces):
    caches = "--I1=16384,4,64", "--D1=32768,8,64", "--LL=131072,8,64"
    tool = "--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=cachegrind"
    matrix.user.execute("valgrind", *tool, *caches, matrix.program, "matrix")
    text = (matrix.user.folder / "cachegrind").read_text()
    names, values = (re.search(f"^{k}: (.*)", text, re.M)[1].split() for k in ("events", "summary"))
    theirs = dict(zip(names, map(int, values), strict=True))
    found = traces.analyze(matrix.folder, l1i=Geometry(16384, 4), ll=Geometry(131072, 8))
    misses = dict(
        zip(
            ("I1mr", "D1mr", "D1mw", "ILmr", "DLmr", "DLmw"),
            vars(found.cache.total).values(),
            strict=True,
        )
    )
    ours = misses | {
        "Ir": found.counts.instructions + found.counts.unfetched_instructions,
        "Dr": found.counts.loads,
    }
    # Cachegrind counts an instruction that reads and writes one place as a read alone.
    del theirs["Dw"]
    assert ours == approx(theirs, rel=0.02)


def test_misses_have_their_lines_after_the_program_is_gone(matrix):
    away = matrix.program.rename(matrix.program.with_name("away"))
    try:
        matrix.user.perflow("trace", "analyze", matrix.folder, "--tool=cache")
    finally:
        away.rename(matrix.program)
    assert matrix.user.sql("""
        select app, function, file, line, sum(l1d_store_misses)
        from trace_misses join runs using (run_id) group by all order by 5 desc limit 2""") == [
        ("walks", "by_columns", str(SOURCE), line_of(SOURCE, "down a column"), CELLS),
        ("walks", "by_rows", str(SOURCE), line_of(SOURCE, "along a row"), CELLS // 8),
    ]
    redacted = Catalog(Store.locate(matrix.user.store), redact=True).connect({"trace_misses"})
    files = redacted.sql("select distinct file from trace_misses where function = 'by_rows'")
    assert files.fetchall() == [(SOURCE.name,)]


def test_dynamorio_s_list_or_the_user_can_say_where_the_binary_was(matrix, walks, traces, caplog):
    def worst(*binaries):
        cache = traces.analyze(folder, ("cache",), [given_module(b) for b in binaries]).cache
        return max(cache.by_instruction, key=lambda each: each.l1d_misses).function

    start = json.loads(matrix.notes.read_text())["modules"][0]["start"]
    folder = shutil.copytree(matrix.folder, traces.folder() / "trace")
    (folder / matrix.notes.name).write_text('{"format": 1, "modules": [3]}')
    assert worst() is None
    assert "is damaged" in caplog.text
    (folder / matrix.notes.name).write_text('{"format": 2}')
    with pytest.raises(PerFlowError, match="Upgrade PerFlow"):
        worst()
    (folder / matrix.notes.name).unlink()
    assert worst(f"{walks}@{start:#x}") == "by_columns"
    with pytest.raises(UsageError, match="Say where it was"):
        worst(str(walks))
    (listed := folder.with_name("raw") / "modules.log").parent.mkdir()
    listed.write_bytes(
        b"Module Table: version 5, count 2\n"
        b"  0,   0, 0x0000700000000000, 0x0000700000001000, 0x0000700000000000, 0000000000000000, "
        b"0x0000000000000000, v#1,4,\xff\n\x00/ [vdso]\n"
        b"  1,   1, %#018x, %#018x, 0x0000000000001000, 0000000000000000, "
        b"0x0000000000000000, v#1,0, %s \r\n" % (start, start + 4096, bytes(walks))
    )
    assert worst() == "by_columns"
    os.utime(listed, (0, 0))
    assert worst() is None
    assert "is newer than the trace" in caplog.text


def test_each_thread_has_its_file_and_a_sleep_blocks(user, walks):
    done = user.perflow("trace", "record", "-o", "out", walks, "threads", "fail", code=7)
    assert done.stdout == "walked\n"
    settings = AnalysisSettings(("counts", "schedule"), on_cores=True, block_threshold_us=40_000)
    found = analyze(user.folder / "out", settings, Store.locate(user.store).own)
    _, *threads = found.counts.per_thread
    assert sorted(round(thread.stores, -3) for thread in threads) == [5000, 10_000, 15_000]
    assert found.schedule.idle > 2_000_000
    assert found.traced.command == [str(walks), "threads", "fail"]
    assert "has a trace already" in user.perflow("trace", "record", "-oout", walks, code=2).stderr


def records_in(counts):
    return counts.instructions + counts.unfetched_instructions + counts.loads + counts.stores


def test_past_the_limit_the_program_finishes_with_its_own_code(user, walks, traces):
    words = "trace", "record", "-o", "out", "--max-records=30000", walks, "fork"
    done = user.perflow(*words, code=7)
    assert (done.stdout, "The program goes on" in done.stderr) == ("walked\n", True)
    assert records_in(traces.analyze(user.folder / "out").counts) in (29_999, 30_000)


@pytest.mark.parametrize("children", [[], ["--no-children"]])
def test_the_limit_can_end_a_program_that_would_not_end(user, walks, traces, children):
    limits = "--skip-records=1000", "--max-records=30000", "--stop-at-limit", *children
    ranks = {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 1}
    done = user.perflow("trace", "record", "-o", "out", *limits, walks, "forever", env=ranks)
    assert "stops at its limit" in done.stderr
    assert records_in(traces.analyze(user.folder / "out/rank1").counts) in (29_999, 30_000)


def test_a_signal_ends_the_program_and_leaves_a_whole_trace(user, walks, traces):
    with user.start("perflow", "trace", "record", "-o", "out", walks, "forever") as process:
        try:
            assert process.stdout.readline() == "walked\n"
        finally:
            process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert traces.analyze(user.folder / "out").counts.threads == 1


def walked(traces, folder):
    """The stores to the matrix, by process and function."""
    rows = traces.analyze(folder, ("branches",)).branches.branches
    inner = [row for row in rows if row.function in ("by_rows", "by_columns") and row.taken > 1000]
    assert all((row.taken + row.not_taken) % CELLS == 0 for row in inner)
    return sorted((row.pid, row.function, (row.taken + row.not_taken) // CELLS) for row in inner)


def test_children_and_exec_are_followed(user, walks, traces):
    assert user.perflow("trace", "record", "-oout", walks, "fork", code=7).stdout == "walked\n"
    found = walked(traces, user.folder / "out")
    (after_exec,) = {pid for pid, *_ in found if pid > 10_000_000}
    parent = after_exec - 10_000_000
    (child,) = {pid for pid, *_ in found} - {parent, after_exec}
    assert set(found) == {
        (parent, "by_columns", 1), (child, "by_rows", 1),
        (after_exec, "by_rows", 1), (after_exec, "by_columns", 1),
    }  # fmt: skip
    user.perflow("trace", "record", "-oalone", "--no-children", walks, "fork", code=7)
    assert [row[1:] for row in walked(traces, user.folder / "alone")] == [("by_columns", 1)]


def test_a_child_that_outlives_its_parent_is_traced_to_its_end(user, walks, traces):
    user.perflow("trace", "record", "-oout", walks, "orphan")
    assert [row[1:] for row in walked(traces, user.folder / "out")] == [("by_columns", 1)]


def test_a_signal_reaches_a_child_that_is_waited_for(user, walks, traces):
    script = f"{walks} forever &"
    with user.start("perflow", "trace", "record", "-oout", "sh", "-c", script) as process:
        try:
            assert "waiting for what the program left running" in process.stderr.readline()
        finally:
            process.terminate()
        assert process.wait(60) == 0
    assert traces.analyze(user.folder / "out").counts.threads == 3


def test_a_region_limits_the_trace_in_all_threads(user, walks, traces):
    user.perflow("trace", "record", "-oout", "--region=solve", walks, "regions")
    assert [row[1:] for row in walked(traces, user.folder / "out")] == [("by_rows", 2)]
    assert traces.analyze(user.folder / "out").counts.stores < 2 * CELLS + 3000
    words = "trace", "record", "-onone", "--region=solv", walks, "regions"
    assert 'never entered the region "solv"' in user.perflow(*words, code=1).stderr


def test_what_cannot_be_traced_is_said(user, walks):
    assert "traced nothing" in user.perflow("trace", "record", "-oa", "./none", code=127).stderr
    assert "itself" in user.perflow("trace", "record", "-ob", "mpirun", walks, code=2).stderr


def test_a_full_disk_ends_the_program_and_leaves_no_part_of_a_trace(user, walks):
    command = f"ulimit -f 20 && exec perflow trace record -o out {walks} forever"
    assert "out: File too large" in user.execute("sh", "-c", command, code=1).stderr
    assert not list((user.folder / "out").iterdir())


LINES = st.tuples(
    st.sampled_from("ILSM"), st.just(16) | st.integers(0, 2**64 - 1), st.integers(1, 512)
)
NOISE = st.sampled_from(["", " L zz,4", "I  12", " S 10,99999", "SYSCALL[7,1](1) ... [async]"])


@settings(max_examples=50)
@given(st.lists(LINES | NOISE), st.integers(1, 100))
def test_lackey_s_lines_become_records_however_they_arrive(traces, lines, piece):
    text = "--00:00:00:00.030 7--   SCHED[1]:  acquired lock (starting new thread)\nI  10,1\n"
    expected = [(10, 1, 16)]
    for line in lines:
        if isinstance(line, tuple):
            letter, address, size = line
            types = {"I": [10], "L": [0], "S": [1], "M": [0, 1]}[letter]
            fetched = [record[2] for record in expected if record[0] >= 10]
            if letter == "I" and address == fetched[-1] and expected[-1][0] < 10:
                types = [29]
            expected += [(kind, size, address) for kind in types]
            line = f"{'I ' if letter == 'I' else ' ' + letter} {address:08x},{size}"
        text += f"{line}\n"
    folder = traces.folder()
    recording = Recording(["app"], Extent(), lambda name: ThreadFile(folder / name))
    converter = Program(recording, 7, None)
    for start in range(0, len(text), piece):
        converter.feed(text[start : start + piece].encode())
    converter.finish()
    data = b"".join(Blocks(folder / "drmemtrace.app.7.trace.gz", 4096))
    assert [
        record for record in RECORD.iter_unpack(data) if record[0] in (0, 1, 10, 29)
    ] == expected
