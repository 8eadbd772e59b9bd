"""Traces as they are packed, laid out and damaged."""

import gzip
import io
import itertools
import random
import re
import sys
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflow.errors import DamagedFileError, PerFlowError, UsageError
from perflow.trace import files
from perflow.trace.blocks import Blocks
from perflow.trace.engine import Pass
from perflow.trace.settings import AnalysisSettings, Geometry, parse_caches

BODY = [(kind, 4, 4 * i) for i in range(300) for kind in (10, 0)]


def named_gzip(data):
    with gzip.GzipFile("a name in its header", "wb", fileobj=(file := io.BytesIO())) as packed:
        packed.write(data)
    return file.getvalue()


def packings(traces, pieces):
    return {
        "raw": b"".join(pieces),
        "gzip": b"".join(map(named_gzip, pieces)),
        "zip": traces.zipped(reversed(list(enumerate(pieces)))),
        "stored": traces.zipped(enumerate(pieces), zipfile.ZIP_STORED),
    }


def write(traces, data, name="x.trace"):
    (path := traces.folder() / name).write_bytes(data)
    return path


@settings(max_examples=30)
@given(st.lists(st.integers(0, 7300), max_size=12), st.integers(2, 3000))
def test_any_packing_gives_the_same_bytes_in_any_blocks(traces, cuts, block_bytes):
    data = traces.thread(BODY)
    pieces = [data[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(data)])]
    for packed in packings(traces, pieces).values():
        path = write(traces, packed)
        assert b"".join(Blocks(path, block_bytes)) == data
        counts = traces.analyze(path, ("counts",)).counts
        assert (counts.instructions, counts.unique_instructions, counts.loads) == (300, 300, 300)


@pytest.mark.parametrize("packing", ["raw", "gzip", "zip", "stored"])
def test_a_file_cut_anywhere_is_refused_with_its_name_and_the_offset(traces, packing):
    whole = packings(traces, [traces.thread(BODY[:20])])[packing]
    path = write(traces, b"")
    for size in range(4, len(whole)):
        path.write_bytes(whole[:size])
        offset = size // 12 * 12 if packing == "raw" else size
        with pytest.raises(DamagedFileError, match=f"^{path}, offset {offset}: it is truncated"):
            traces.analyze(path, ("counts",))


@pytest.mark.parametrize("packing", ["raw", "gzip", "zip", "stored"])
def test_damage_is_refused_or_harmless(traces, packing):
    """Only a raw file, which has no checksum, may give other results."""
    data, rng = traces.thread(BODY[:60]), random.Random(1)
    whole, refused = packings(traces, [data[:240], data[240:]])[packing], 0
    path, small = write(traces, b""), {name: Geometry(1024, 2) for name in ("l1i", "l1d", "ll")}
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            counts = traces.analyze(path, **small).counts
        except DamagedFileError as error:
            refused += bool(re.match(rf"{path}, offset \d+", str(error))) or pytest.fail(str(error))
        else:
            assert packing == "raw" or (counts.instructions, counts.loads) == (30, 30)
    assert refused


REFUSED = {
    "offset 0: it is empty": lambda t: b"",
    "offset 0: it does not start with a drmemtrace header": lambda t: b"time,address\n1,2\n",
    "offset 0: it does not start with a drmem": lambda t: gzip.compress(b"\x7fELF" * 9),
    "offset 0: it is packed with lz4": lambda t: b"\x04\x22\x4d\x18" + bytes(40),
    "offset 0: its records are those of a 32-bit": lambda t: t.pack([(25, 0, 6 | 28 << 32)]),
    "offset 0: it has version 8": lambda t: t.thread([], version=8),
    "offset 48: a record has the unknown type 50": lambda t: t.thread([BODY[0], (50, 4, 0)]),
    "offset 36 once unpacked: a record has the unknown type 64": lambda t: gzip.compress(
        t.thread([(64, 4, 0)])
    ),
    "offset 84: a record has the unknown type 266": lambda t: t.thread(
        [*BODY[:4], (256 + 10, 4, 0), *BODY]
    ),
    "offset 36: a bundle": lambda t: t.thread([(17, 9, 1)]),
    "offset 36: a second thread, 2,": lambda t: t.thread([(22, 4, 2)]),
    "offset 60: records follow its footer": lambda t: t.thread([]) + t.pack(BODY),
    "it has chunk.0002 where chunk.0001": lambda t: t.zipped([(0, t.thread([])), (2, b"")]),
    "compression method 12": lambda t: t.zipped([(0, t.thread([]))], zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("said", REFUSED)
@pytest.mark.parametrize("on_cores", [False, True])
def test_one_bad_thread_stops_every_worker(traces, said, on_cores):
    folder = traces.write(*[traces.pack(BODY) * 400] * 2)
    (folder / "bad.trace").write_bytes(REFUSED[said](traces))
    with pytest.raises(DamagedFileError, match=f"^{folder}/bad.trace, .*{said}"):
        traces.analyze(folder, ("counts",), workers=4, on_cores=on_cores, max_load_imbalance=1)


def test_dynamorio_s_folder_is_found_and_strays_are_left_out(traces, caplog):
    (folder := traces.folder() / "trace").mkdir()
    (folder.parent / "raw").mkdir()
    (folder / "drmemtrace.my.app.12.0345.trace.gz").write_bytes(gzip.compress(traces.thread(BODY)))
    (folder / "renamed").write_bytes(traces.thread(BODY))
    for name in ("notes.txt", "serial_schedule.bin.gz", "funclist.log", "._x.trace"):
        (folder / name).write_text("something else")
    assert traces.analyze(folder.parent).counts.threads == 2
    assert files.app_name(files.thread_files(folder)) == "my.app"
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert warnings[0] == f"{folder}/notes.txt is no trace, and is left out."
    assert "have one thread id" in warnings[1]


def test_what_is_no_trace_s_folder_says_what_to_do(traces, monkeypatch):
    (raw := traces.folder() / "raw").mkdir()
    (raw / "drmemtrace.app.1.2.raw.gz").write_bytes(gzip.compress(b"\x07" * 64))
    with pytest.raises(PerFlowError, match=f"no trace files. Give one of .* {raw}"):
        traces.analyze(raw.parent)
    with pytest.raises(DamagedFileError, match="raw files need converting first"):
        traces.analyze(raw)
    monkeypatch.setattr(files, "MOST_THREADS", 2)
    with pytest.raises(PerFlowError, match="more than 2 threads"):
        traces.analyze(traces.write([], [], []))


def test_a_file_that_goes_away_is_named(traces):
    paths = files.thread_files(traces.write(BODY))
    work = Pass(paths, AnalysisSettings())
    paths[0].unlink()
    with pytest.raises(FileNotFoundError, match=paths[0].name):
        work.run()


def test_more_threads_at_once_than_descriptors(traces, user):
    folder = traces.write(*[traces.pack(BODY)] * 1500, packed=True)
    command = f"perflow trace analyze {folder} --cores 4 --quantum 100 --format csv --no-store"
    said = user.execute("sh", "-c", f"ulimit -n 32 && exec {command}").stdout
    assert said.splitlines()[1:] == [f"1,{tid},300,300,0,300,0,0" for tid in range(1, 1501)]


MEMORY = """
import re, sys
from pathlib import Path
from perflow.trace.engine import Pass
from perflow.trace.settings import TOOLS, AnalysisSettings
for path in sys.argv[1:]:
    tallies = Pass([Path(path)], AnalysisSettings(TOOLS, 2, on_cores=True)).run()
    peak_kib = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
    print(tallies.threads[0]["loads"], peak_kib)
"""


def test_memory_does_not_grow_with_a_trace_s_length(traces, user):
    data = traces.thread(traces.pack((k, 4, 64 * i) for i in range(500) for k in (10, 0)) * 500)
    head, body, tail = map(gzip.compress, (data[:36], data[36:-24], data[-24:]))
    paths = [write(traces, head + body * times + tail) for times in (2, 60)]
    said = user.execute(sys.executable, "-c", MEMORY, *paths).stdout
    short, short_kib, long, long_kib = map(int, said.split())
    assert (short, long) == (500_000, 15_000_000)
    assert long_kib - short_kib < 8 << 10  # a byte for each record would be 29 MB


@given(st.integers(1, 4096), st.integers(1, 64), st.sampled_from(["K", "k", "KiB", " KB"]))
def test_a_geometry_is_read_as_people_write_it(kib, ways, unit):
    texts = {"l1d": f" {kib}{unit}, {ways}", "ll": f"{kib * 1024},{ways},32"}
    assert parse_caches(texts, None) == (dict.fromkeys(texts, Geometry(kib * 1024, ways)), 32)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("32K", "Give a size and ways"),
        ("-1,8", "Give a size and ways"),
        ("32K,0", "0 ways"),
        ("1G,4096", "4096 ways"),
        ("0,8", "multiple of 512"),
        ("33000,8", "multiple of 512"),
        ("32M,8", "Give 16M or less"),
        ("32K,8,32", "lines of 32 and 64"),
    ],
)
def test_a_geometry_that_cannot_be_is_refused(text, said):
    with pytest.raises(UsageError, match=said):
        AnalysisSettings(("cache",), **parse_caches({"l1d": text}, 64)[0])
