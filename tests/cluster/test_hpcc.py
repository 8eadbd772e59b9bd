"""Debian's HPC Challenge: seven benchmarks, with wildcards, cancels and millions of polls."""

import re
from pathlib import Path

import pytest

from harness.apps import need

EXAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
RESULTS = r"^(Success|HPL_[RAXB]norm\w+|MPIFFT_maxErr|MPIRandomAccess\w*_Errors)=(.*)"


def test_results_are_unchanged_and_all_that_was_sent_was_received(cluster):
    hpcc = need("hpcc")
    if not EXAMPLE.exists():
        pytest.skip("hpcc's example input is not installed")
    text = re.sub(r"\d+( +Ns)", r"500\1", EXAMPLE.read_text(), count=1)
    (cluster.folder / "hpccinf.txt").write_text(re.sub(r"\d+( +Ps)", r"1\1", text))

    def results(*options):
        cluster.srun("-N2", *options, hpcc, env={"OPENBLAS_NUM_THREADS": 1})
        output = cluster.folder / "hpccoutf.txt"
        found = dict(re.findall(RESULTS, output.read_text(), re.MULTILINE))
        output.unlink()
        return found

    plain = results()
    assert plain["Success"] == "1"
    assert results("--perflow=waits,io") == plain
    cluster.assert_all_sent_was_received()
    cluster.assert_parts_add_up()
