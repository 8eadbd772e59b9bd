"""The collector reads what the runtime wrote, and survives what a job may do to it."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from harness.apps import ROOT, need
from harness.user import User
from perflow.errors import PerFlowError
from perflow.formats.spool_folder import import_files
from perflow.model.spool_layout import CONSTANTS, HEADERS, RECORDS
from perflow.on_demand import process_now
from perflow.process.batch import Batch
from perflow.store.catalog import Catalog
from perflow.store.paths import Store

SAMPLES = CONSTANTS["SECTION_SAMPLES"] - 1  # its place in the directory


def test_python_reads_the_header_as_the_compiler_does():
    checks = [f"PF_{name} == {value}" for name, value in CONSTANTS.items()]
    for name, record in RECORDS.items():
        checks.append(f"sizeof(struct pf_{name}) == {record.itemsize}")
        checks += [
            f"offsetof(struct pf_{name}, {f}) == {at}" for f, (_, at) in record.fields.items()
        ]
    assert len(checks) > 100
    source = "".join(f'#include "{header}"\n' for header in ("stddef.h", *HEADERS))
    source += "".join(f'_Static_assert({check}, "");\n' for check in checks)
    subprocess.run(
        [need("gcc"), "-fsyntax-only", f"-I{ROOT}/runtime", "-xc", "-"],
        input=source.encode(),
        check=True,
    )


@pytest.fixture(scope="module")
def spool(tmp_path_factory, apps):
    user = User(tmp_path_factory.mktemp("spool"))
    program = apps.build("split_without_lines", "split.c", "-g0")
    user.preload(program, 0.1, 2, env={"PERFLOW_SPOOL_KB": 128, "PERFLOW_SPEC": "task-clock"})
    (path,) = user.folder.glob("out/*.spool")
    return path.read_bytes()


def directory(content):
    header = np.frombuffer(content, RECORDS["spool_header"], 1)
    return header, np.frombuffer(
        content, RECORDS["section"], header["section_count"][0], header.itemsize
    )


def samples_in(content):
    """The run's kept and lost samples."""
    with tempfile.TemporaryDirectory() as name:
        Path(name, "1-1.spool").write_bytes(content)
        folder = Store(Path(name, "store")).own
        (run_id,) = import_files(folder, [Path(name)], 1000, 0)
        process_now(Batch.of(folder, [run_id]))
        query = "select samples, lost_samples from runs where run_id = ?"
        return (
            Catalog(Store(folder.path.parent)).connect({"runs"}).execute(query, [run_id]).fetchone()
        )


def test_a_kind_of_section_that_is_not_known_is_skipped(spool):
    content = bytearray(spool)
    header, sections = directory(content)
    header["section_count"] += 1
    directory(content)[1][len(sections)] = (99, 8, 4096, 4096, 800, 0)
    assert samples_in(content) == samples_in(spool)


def test_a_file_that_is_cut_short_counts_what_it_lost(spool):
    samples = directory(spool)[1][SAMPLES]
    total, _ = samples_in(spool)
    assert samples_in(spool[: samples["offset"] + 10 * samples["record_size"] + 5]) == (
        10,
        total - 10,
    )


def test_a_sample_that_a_kill_left_unfinished_is_lost_and_not_guessed(spool):
    content = bytearray(spool)
    samples = directory(content)[1][SAMPLES : SAMPLES + 1]
    samples["used"] += samples["record_size"]
    assert samples_in(content) == (samples_in(spool)[0], 1)


@pytest.mark.parametrize("damage", ["no start", "small records"])
def test_a_senseless_file_is_counted_and_the_others_are_kept(spool, user, damage):
    content = bytearray(spool)
    sections = directory(content)[1]
    if damage == "no start":
        content[sections[0]["offset"] : sections[0]["offset"] + 16] = bytes(16)
    else:
        sections["record_size"][SAMPLES] = 8
    (user.folder / "1-1.spool").write_bytes(content)
    (user.folder / "2-2.spool").write_bytes(spool)
    assert "1-1.spool is not a whole spool file" in user.perflow("import", ".").stderr
    assert user.row("select samples, lost_processes from runs") == (samples_in(spool)[0], 1)


def test_a_scribbled_file_is_read_or_refused(spool, pytestconfig):
    seconds = pytestconfig.getoption("fuzz_seconds")
    effort = settings(
        max_examples=3 * seconds if seconds else 12,
        derandomize=not seconds,
        phases=[Phase.generate],
    )
    effort(given(st.data())(lambda data: scribble_and_read(spool, data)))()


def scribble_and_read(spool, data):
    sections = directory(spool)[1]
    spans = [
        (0, 16 + sections.nbytes),
        *((int(s["offset"]), min(int(s["used"]), 512)) for s in sections),
    ]
    content = bytearray(spool)
    for start, length in data.draw(st.lists(st.sampled_from(spans), min_size=1, max_size=4)):
        at = start + data.draw(st.integers(0, length))
        junk = data.draw(
            st.sampled_from([b"\xff" * 8, bytes(8), b"\x7f" * 4])
            | st.binary(min_size=1, max_size=40)
        )
        content[at : at + len(junk)] = junk
    try:
        result = samples_in(content)[0] <= len(spool) // RECORDS["sample"].itemsize
    except PerFlowError as error:
        result = ".spool" in str(error)
    assert result
