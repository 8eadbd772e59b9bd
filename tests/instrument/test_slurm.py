"""Under srun, whether the plugin profiles the step or not."""

import pytest

from harness.apps import need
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


def assert_one_run(lab, step, ranks):
    facts = "job_id is not null, step_id, nodes, nodes_reported, ranks, state"
    assert lab.sql(f"select {facts} from runs where not only_launched") == [
        (True, step, 2, 2, ranks, "COMPLETED")
    ]
    work = "select rank, calls from regions where name = 'work' order by 1"
    assert lab.sql(work) == [(rank, rank + 1) for rank in range(ranks)]
    assert lab.value("select sum(bytes) from messages") == ranks * 40960


@pytest.mark.parametrize(
    ("ranks", "options", "settings"),
    [(4, [], {}), (2, ["--perflow"], {}), (2, [], {"mode": "auto", "min_seconds": 600})],
    ids=["by itself", "asked for", "brief and automatic"],
)
def test_a_step_is_one_run(tmp_path, environment, ring, ranks, options, settings):
    lab = ClusterLab(tmp_path, environment)
    with lab.site_settings(**settings):
        assert lab.srun("-N2", f"-n{ranks}", *options, ring).stderr == ""
    lab.settle()
    assert len(lab.node_files()) == 2
    assert_one_run(lab, "0", ranks)


@pytest.mark.parametrize("options", [[], ["--perflow"]], ids=["by itself", "asked for"])
def test_an_mpirun_in_a_job_is_one_run(tmp_path, environment, ring, options):
    lab = ClusterLab(tmp_path, environment)
    script = f"{need('mpirun.openmpi')} --map-by ppr:1:node -n 2 {ring}"
    job = lab.sbatch(script, "-N2", "--ntasks-per-node=1", *options)
    assert lab.output_of(job) == ""
    lab.settle()
    assert_one_run(lab, "mpirun", 2)
