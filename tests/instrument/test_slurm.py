"""Under srun, whether the plugin profiles the step or not."""

import pytest

from harness.cluster import ClusterUser, sandbox
from harness.instrument import EVERYTHING, Lab


class ClusterLab(ClusterUser, Lab):
    pass


@pytest.fixture(scope="module")
def environment(shared):
    with sandbox(shared) as variables:
        yield variables


@pytest.fixture(scope="module")
def ring(shared):
    program = shared.build("ring.c", compiler="mpicc.openmpi")
    return shared.instrument(program, EVERYTHING, "--mpip").path


@pytest.mark.parametrize(
    ("options", "settings"),
    [([], {}), (["--perflow"], {}), ([], {"mode": "auto", "min_seconds": 600})],
    ids=["by itself", "asked for", "brief and automatic"],
)
def test_a_step_is_one_run(tmp_path, environment, ring, options, settings):
    lab = ClusterLab(tmp_path, environment)
    with lab.site_settings(**settings):
        assert lab.srun("-N2", "-n4", *options, ring).stderr == ""
    lab.settle()
    assert len(lab.node_files()) == 2
    facts = "job_id is not null, step_id, nodes, nodes_reported, ranks, state"
    assert lab.sql(f"select {facts} from runs") == [(True, "0", 2, 2, 4, "COMPLETED")]
    work = "select rank, calls from regions where name = 'work' order by 1"
    assert lab.sql(work) == [(rank, rank + 1) for rank in range(4)]
    assert lab.value("select sum(bytes) from messages") == 4 * 40960
