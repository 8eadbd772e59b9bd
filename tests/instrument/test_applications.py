"""Debian's stripped HPCC and LAMMPS, with everything instrumented."""

import re
from pathlib import Path

import pytest

from harness.apps import need
from harness.instrument import EVERYTHING

HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
MELT = Path("/usr/share/lammps/examples/melt/in.melt")
RESULTS = r"^(Success|HPL_[RAXB]norm\w+|MPIFFT_maxErr|MPIRandomAccess\w*_Errors)=(.*)"
ONE_THREAD = {"OPENBLAS_NUM_THREADS": 1, "OMP_NUM_THREADS": 1}


def text_of(example):
    if not example.exists():
        pytest.skip(f"{example} is not installed")
    return example.read_text()


def assert_most_are_patched(copy, least):
    assert len(copy.functions) > least
    assert sum(not each["skipped"] for each in copy.functions) >= 0.9 * len(copy.functions)


def test_hpcc(lab):
    text = re.sub(r"\d+( +Ns)", r"200\1", text_of(HPCC_INPUT), count=1)
    (lab.folder / "hpccinf.txt").write_text(re.sub(r"\d+( +[PQ]s)", r"1\1", text))
    copy = lab.instrument(need("hpcc"), EVERYTHING, "--count-loops", "--library-calls")
    assert_most_are_patched(copy, 200)

    def results():
        output = lab.folder / "hpccoutf.txt"
        found = dict(re.findall(RESULTS, output.read_text(), re.MULTILINE))
        output.unlink()
        return found

    lab.execute("hpcc", env=ONE_THREAD)
    plain = results()
    calls = lab.record(copy.path, env=ONE_THREAD).calls
    assert (results(), plain["Success"]) == (plain, "1")
    assert calls["MPI_Finalize"] == 1
    assert sum(name.startswith("hpcc+") for name in calls) > 80


def test_lammps(lab, caplog):
    (lab.folder / "in.melt").write_text(re.sub(r"(?m)^run\s+\d+", "run 50", text_of(MELT)))
    with caplog.at_level("INFO", "perflow"):
        copy = lab.instrument(need("lmp"), EVERYTHING, "--include-library=lammps")
    assert_most_are_patched(copy, 10_000)
    assert any("Planning liblammps.so: function 5000 of" in each for each in caplog.messages)

    def thermodynamics(result):
        return result.stdout[result.stdout.index("Step") : result.stdout.index("Loop time")]

    arguments = "-in", "in.melt", "-log", "none"
    recorded = lab.record(copy.path, *arguments, env=ONE_THREAD)
    assert thermodynamics(recorded) == thermodynamics(
        lab.execute("lmp", *arguments, env=ONE_THREAD)
    )
    # Once in each step, and once to set up.
    assert recorded.calls["LAMMPS_NS::PairLJCut::compute(int, int)"] == 51
