"""LD_PRELOAD without the plugin, and `perflow import`."""

import shutil
import struct
from pathlib import Path

import pytest

from harness.apps import compile_app, need
from harness.steal import timed
from harness.user import User, wait_until
from perflow.resources import runtime_library


@pytest.fixture(scope="module")
def output(tmp_path_factory, apps):
    user = User(tmp_path_factory.mktemp("by_hand"))
    user.preload(need("mpirun.openmpi"), "-n", 2, apps.mpi_split(), 1.5)
    return user.folder / "out"


def test_each_rank_leaves_a_pflw_and_a_libmap_of_the_documented_layout(output, apps):
    names = sorted(path.name for path in output.glob("perflow_*"))
    assert names == [f"perflow_mpi_rank_{n}.{kind}" for n in (0, 1) for kind in ("libmap", "pflw")]

    data = (output / "perflow_mpi_rank_1.pflw").read_bytes()
    magic, version, compression, entries, max_depth = struct.unpack_from("<IHBxQI", data)
    assert (magic, version, compression, max_depth) == (0x50464C57, 1, 0, 256)
    at, leaves = 64, []
    for _ in range(entries):
        depth, count, leaf = struct.unpack_from("<I4xQQ", data, at)
        leaves += [leaf + 2] * count
        at += 16 + 8 * depth
    assert at == len(data)

    data = (output / "perflow_mpi_rank_1.libmap").read_bytes()
    magic, version, rank, count = struct.unpack_from("<IH2xII", data)
    assert (magic, version, rank) == (0x504C4D50, 1, 1)
    at, spans = 64, {}
    for _ in range(count):
        start, end, _, length = struct.unpack_from("<QQB7xI", data, at)
        spans[data[at + 32 : at + 32 + length].decode()] = range(start, end)
        at += 32 + length
    assert at == len(data)
    assert sum(leaf in spans[str(apps.mpi_split())] for leaf in leaves) == timed(1500, rel=0.1)


def test_the_folder_imports_as_one_run_however_often(user, output):
    run_id = user.perflow("import", output).stdout.strip()
    assert user.splits("rank") == [(0, timed(75, abs=3)), (1, timed(75, abs=3))]
    assert (
        user.perflow("import", shutil.copytree(output, user.folder / "copy")).stdout.strip()
        == run_id
    )
    assert user.row("select run_id, app, ranks, clean_exit from runs") == (
        run_id,
        "split_openmpi",
        2,
        True,
    )
    assert user.sql("select rank from processes where exe similar to '.*/(orterun|prte.*|mpirun)'")[
        0
    ] == (None,)


def test_pflw_and_libmap_files_alone(user, output):
    user.perflow("import", *output.glob("*.pflw"))
    assert user.splits("rank") == [(0, timed(75, abs=3)), (1, timed(75, abs=3))]
    assert user.stacks_of("one_quarter") == [["main", "work", "one_quarter"]]
    assert user.self_seconds()["three_quarters"] == timed(2.25, rel=0.1)
    assert user.row("select app, ranks, elapsed_s, sampled_event from runs") == (
        "split_openmpi",
        2,
        None,
        None,
    )
    assert "three_quarters" in user.perflow("report").stdout


@pytest.mark.parametrize("flags", [["-no-pie"], ["-pie", "-fPIE", "-Wl,-z,noseparate-code"]])
def test_a_libmap_of_the_kernel_s_own_mappings(user, flags):
    """Another writer lists each mapping as /proc/self/maps does."""
    program = compile_app("split.c", user.folder / "app", *flags)
    with user.start(
        "env", f"LD_PRELOAD={runtime_library()}", "PERFLOW_OUTPUT_DIR=out", program, 0.8
    ) as process:
        maps = Path(f"/proc/{process.pid}/maps")
        lines = wait_until(
            lambda: (
                (text := maps.read_text()) and str(program) in text and ".spool" in text and text
            )
        )
    entries = []
    for span, permissions, *_, name in (line.split() for line in lines.splitlines() if "/" in line):
        start, end = (int(address, 16) for address in span.split("-"))
        entries.append(
            struct.pack("<QQB7xI4x", start, end, "x" in permissions, len(name)) + name.encode()
        )
    header = struct.pack("<IH2xIIQ40x", 0x504C4D50, 1, 0, len(entries), 0)
    (user.folder / "out/perflow_mpi_rank_0.libmap").write_bytes(header + b"".join(entries))
    user.perflow("import", "out/perflow_mpi_rank_0.pflw")
    assert user.splits() == [(timed(75, abs=4),)]


def test_a_wrapper_s_helpers_do_not_overwrite_the_program_s_file(user, apps):
    user.preload("sh", "-c", f"cd /; {apps.split} 0.3; ls; true")
    user.perflow("import", "out/perflow_mpi_rank_0.pflw")
    assert user.value("select app from runs") == "split"


def test_a_folder_that_was_used_twice_gives_two_runs(user, apps):
    user.preload(apps.split, 0.3)
    user.preload(apps.frames, "recursion", 3)
    assert len(user.perflow("import", "out").stdout.split()) == 2
    assert user.sql("select app from runs order by started_at") == [("split",), ("frames",)]


def test_a_killed_program_s_folder_still_imports(user, apps):
    user.preload(apps.lives, "dies", 9, code=-9)
    user.perflow("import", "out")
    assert user.value("select clean_exit from runs") is False
    assert user.self_seconds()["early"] == timed(0.4, rel=0.15)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"PERFLOW_SPEC": "cylces"}, 'Did you mean "cycles"?'),
        ({"PERFLOW_SAMPLING_FREQ": "fast"}, 'wrong frequency "fast" in PERFLOW_SAMPLING_FREQ'),
        ({"PERFLOW_OUTPUT_DIR": "/dev/null/out"}, "cannot write to /dev/null/out"),
    ],
)
def test_a_wrong_setting_is_named_and_the_program_runs(user, apps, variables, said):
    result = user.preload(apps.split, 0, env=variables)
    assert result.stdout == "done\n"
    assert said in result.stderr


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda data: data[:100], "cut short"),
        (lambda data: b"", "does not start as a .pflw file does"),
        (lambda data: data[:4] + b"\2" + data[5:], "version 2"),
        (lambda data: data[:6] + b"\1" + data[7:], "compressed"),
        (lambda data: data[:8] + b"\xff" * 8 + data[16:], "cut short"),
    ],
)
def test_a_damaged_pflw_is_refused_by_name(user, output, edit, said):
    (user.folder / "bad.pflw").write_bytes(edit((output / "perflow_mpi_rank_0.pflw").read_bytes()))
    error = user.perflow("import", "bad.pflw", code=1).stderr
    assert "bad.pflw" in error
    assert said in error
    assert user.sql("from runs") == []


def test_an_empty_folder_is_refused(user):
    assert "no readable .spool or .pflw file" in user.perflow("import", "tmp", code=1).stderr
