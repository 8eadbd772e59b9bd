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

from harness.apps import compile_app, line_of, need
from harness.user import User
from perflow.errors import PerFlowError, UsageError
from perflow.store.catalog import Catalog
from perflow.store.paths import Store
from perflow.trace.analyze import analyze
from perflow.trace.blocks import Blocks
from perflow.trace.lackey import Converter
from perflow.trace.modules import given_module
from perflow.trace.records import RECORD
from perflow.trace.settings import AnalysisSettings, Geometry

SOURCE = Path(__file__).with_name("walks.c")
CELLS = 128 * 256


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    need("valgrind")
    return compile_app(SOURCE, tmp_path_factory.mktemp("walks") / "walks", "-fPIE", "-pie")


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
    ours = misses | {"Ir": found.counts.instructions, "Dr": found.counts.loads}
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
    found, command = analyze(user.folder / "out", settings, Store.locate(user.store).own)
    _, *threads = found.counts.per_thread
    assert sorted(round(thread.stores, -3) for thread in threads) == [5000, 10_000, 15_000]
    assert found.schedule.idle > 2_000_000
    assert command == [str(walks), "threads", "fail"]
    assert "has a trace already" in user.perflow("trace", "record", "-oout", walks, code=2).stderr


def test_the_limit_ends_a_program_that_would_not_end(user, walks, traces):
    limits = "--skip-records=1000", "--max-records=30000"
    ranks = {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 1}
    done = user.perflow("trace", "record", "-o", "out", *limits, walks, "forever", env=ranks)
    assert "stops at its limit" in done.stderr
    counts = traces.analyze(user.folder / "out/rank1").counts
    assert counts.instructions + counts.loads + counts.stores in (29_999, 30_000)


def test_a_signal_ends_the_program_and_leaves_a_whole_trace(user, walks, traces):
    with user.start("perflow", "trace", "record", "-o", "out", walks, "forever") as process:
        try:
            assert process.stdout.readline() == "walked\n"
        finally:
            process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert traces.analyze(user.folder / "out").counts.threads == 1


def test_what_is_not_traced_is_said(user, walks):
    said = user.perflow("trace", "record", "-o", "out", walks, "fork").stderr
    assert "started other processes" in said
    assert "ran another program in its place" in said
    assert "traced nothing" in user.perflow("trace", "record", "-oa", "./none", code=127).stderr
    assert "itself" in user.perflow("trace", "record", "-ob", "mpirun", walks, code=2).stderr


def test_a_full_disk_ends_the_program_and_leaves_no_part_of_a_trace(user, walks):
    command = f"ulimit -f 20 && exec perflow trace record -o out {walks} forever"
    assert "out: File too large" in user.execute("sh", "-c", command, code=1).stderr
    assert not list((user.folder / "out").iterdir())


LINES = st.tuples(st.sampled_from("ILSM"), st.integers(0, 2**64 - 1), st.integers(1, 512))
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
            expected += [(kind, size, address) for kind in types]
            line = f"{'I ' if letter == 'I' else ' ' + letter} {address:08x},{size}"
        text += f"{line}\n"
    converter = Converter(folder := traces.folder(), "app", 0, 10**6)
    for start in range(0, len(text), piece):
        converter.feed(text[start : start + piece].encode())
    converter.finish()
    data = b"".join(Blocks(folder / "drmemtrace.app.7.trace.gz", 4096))
    assert [record for record in RECORD.iter_unpack(data) if record[0] <= 10] == expected
