"""`perflow mpi`, on four ranks that each send 8 bytes to all four."""

import csv
import io
import json

import pytest

from harness.mpi import build, mpirun
from harness.user import User, wait_until

COLUMNS = "LABEL COUNT DEPTH METRIC UNITS SUM MEAN MIN MAX STDDEV % SELF"


@pytest.fixture(scope="module")
def user(tmp_path_factory, apps):
    user = User(tmp_path_factory.mktemp("mpi"))
    program = build(apps, "openmpi", "point.c")
    user.profile(*mpirun("openmpi", 4), program, "all_to_all", env={"PERFLOW_PRECISION": 1})
    return user


def lines(user, *options, **more):
    output = user.perflow("mpi", *options, **more).stdout
    return [" ".join(line.split()) for line in output.splitlines()]


def test_the_tree_goes_from_call_to_peer_to_tag(user):
    shown = lines(user)
    assert COLUMNS in shown
    for call in ("MPI_Isend", "MPI_Irecv"):
        expected = [f"{call} 16 0 mpi_comm_data B 128.0 8.0 8.0 8.0 0.0 0.0"]
        for peer in range(4):
            expected += [
                f"|_{call}_dst_{peer} 4 1 mpi_comm_data B 32.0 8.0 8.0 8.0 0.0 0.0",
                f"|_{call}_dst_{peer}_tag_0 4 2 mpi_comm_data B 32.0 8.0 8.0 8.0 0.0 100.0",
            ]
        first = shown.index(expected[0])
        assert shown[first : first + 9] == expected


@pytest.mark.parametrize(
    ("options", "env", "cells"),
    [
        (["--units", "KB", "--precision", "3"], {}, "KB 0.128"),
        ([], {"PERFLOW_MEMORY_UNITS": " kib", "PERFLOW_PRECISION": "4"}, "KiB 0.1250"),
        (["--precision", "0"], {"PERFLOW_PRECISION": "4"}, "B 128 "),
    ],
)
def test_options_beat_the_environment_which_beats_what_the_job_ran_with(user, options, env, cells):
    wanted = f"MPI_Isend 16 0 mpi_comm_data {cells}"
    assert any(line.startswith(wanted) for line in lines(user, *options, env=env))


@pytest.mark.parametrize(
    ("options", "env", "named"),
    [
        (["--units", "furlongs"], {}, "furlongs"),
        ([], {"PERFLOW_PRECISION": "many"}, "PERFLOW_PRECISION"),
        (["--rank", "9"], {}, "0 to 3"),
        (["-o", "/proc/none"], {}, "/proc/none"),
    ],
)
def test_bad_input_is_named(user, options, env, named):
    result = user.perflow("mpi", *options, env=env, code=None)
    assert result.returncode != 0
    assert named in result.stderr


def test_the_matrix(user):
    shown = lines(user, "--matrix", "--precision", "0")
    assert shown[-4:] == [f"{rank} 8 8 8 8" for rank in range(4)]
    rows = csv.DictReader(io.StringIO(user.perflow("mpi", "--matrix", "--format=csv").stdout))
    assert [(row["sender"], row["receiver"], row["bytes"]) for row in rows] == [
        (str(sender), str(receiver), "8") for sender in range(4) for receiver in range(4)
    ]


def test_sizes_are_a_histogram(user):
    query = "select operation, up_to_bytes, sum(transfers) from mpi_sizes group by all order by 1"
    assert user.sql(query) == [("receive", 8, 16), ("send", 8, 16)]


def test_a_folder_gets_text_json_and_a_plot(user):
    user.perflow("mpi", "-o", "new/folder")
    written = {path.suffix: path for path in (user.folder / "new/folder").iterdir()}
    assert "|_MPI_Isend_dst_3_tag_0" in written[".txt"].read_text()
    assert "MPI_Isend_dst_3_tag_0" in json.dumps(json.loads(written[".json"].read_text()))
    assert written[".png"].read_bytes().startswith(b"\x89PNG")


def test_a_run_without_mpi_says_so(tmp_path):
    user = User(tmp_path)
    user.profile("true")
    assert "no MPI calls" in user.perflow("mpi", code=1).stderr


def test_live_without_slurm_names_the_running_function(tmp_path, apps):
    user = User(tmp_path)
    with user.start("perflow", "run", "--", apps.crowd, 1, 100) as process:
        try:
            wait_until(lambda: "work ←" in user.perflow("live", code=None).stdout)
            rows = list(csv.DictReader(io.StringIO(user.perflow("live", "--format=csv").stdout)))
        finally:
            process.terminate()
    assert [(row["rank"], row["function"]) for row in rows] == [("0", "work")]
