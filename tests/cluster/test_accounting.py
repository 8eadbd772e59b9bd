"""Slurm's accounting joins the runs: from slurmdbd, and from the controller where there is none."""

import os
from importlib.util import find_spec

import pytest
from pytest import approx

from harness.database import accounted_cluster
from harness.user import wait_until
from perflow.temporary import plain_folder

ONLY_ACCOUNTING = "--", "--config", "digest_days=0", "regression_percent=0"
FACTS = "job_state, job_memory_bytes / 2**20, time_limit_s / 60"


@pytest.fixture(scope="module")
def make_user():
    if os.geteuid() != 0:
        pytest.skip("a network namespace needs root")
    with plain_folder() as folder, accounted_cluster(folder) as make:  # for its sockets
        yield make or pytest.skip("this machine cannot make a network namespace")


def test_without_slurmdbd_it_comes_from_scontrol_once_the_job_has_ended(cluster):
    script = "srun true; touch stepped; until [ -e go ]; do sleep 0.1; done; exit 3"
    job = cluster.submit(script, "--perflow", "--mem=300", "--time=7")
    wait_until((cluster.folder / "stepped").exists)
    cluster.perflow("process", *ONLY_ACCOUNTING)
    assert cluster.sql("select accounting, time_limit_s / 60 from runs") == [(None, 7)]

    cluster.execute("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    (cluster.folder / "go").touch()
    cluster.wait_for(job)
    assert "accounting to 2 runs" in cluster.perflow("process", *ONLY_ACCOUNTING).stderr
    assert cluster.sql(f"select step_id, state, accounting, {FACTS} from runs order by 1") == [
        ("0", "COMPLETED", "scontrol", "FAILED", 300, 5),
        ("batch", "FAILED", "scontrol", "FAILED", 300, 5),
    ]


@pytest.mark.parametrize("source", ["sacct", "pyslurm"])
def test_from_a_real_slurmdbd(make_user, tmp_path, source):
    if source == "pyslurm" and not find_spec("pyslurm"):
        pytest.skip("pyslurm is not installed")
    user = make_user(tmp_path)
    if source == "sacct":  # with a pyslurm that does not load, as after an upgrade of Slurm
        (tmp_path / "pyslurm.py").write_text("raise ImportError('no libslurm.so.1')")
        user.environment["PYTHONPATH"] = str(tmp_path)

    # The job outlasts its one profiled step, and then loses a node, which the step cannot see.
    script = "srun -N1 -n1 --perflow true; touch stepped; exec sleep 600"
    job = user.submit(script, "-N2", "--mem=300", "--time=7", "--no-requeue")
    wait_until((tmp_path / "stepped").exists)
    # A record of its start that came after that of its end would leave it running for ever.
    wait_until(lambda: "job.sh" in user.execute("sacct", "-nX", "-j", job).stdout)
    user.execute("scontrol", "update", "NodeName=n2", "State=down", "Reason=test")
    wait_until(lambda: "NODE_FAIL" in user.execute("sacct", "-nX", "-j", job).stdout)
    user.execute("scontrol", "update", "NodeName=n2", "State=resume", code=None)  # or it is back
    user.wait_for(job)
    wait_until(lambda: "DBD Agent queue size: 0" in user.execute("sdiag").stdout)
    # No node here has a meter.
    user.database(f"""
        UPDATE sandbox_job_table SET tres_alloc = concat(
            regexp_replace(tres_alloc, ',3=[0-9]+', ''), ',3=4200') WHERE id_job = {job};
        UPDATE sandbox_step_table SET consumed_energy = 4200, tres_alloc = concat(
            regexp_replace(tres_alloc, ',3=[0-9]+', ''), ',3=4200') WHERE id_step = 0
            AND job_db_inx IN (SELECT job_db_inx FROM sandbox_job_table WHERE id_job = {job})""")

    said = user.perflow("process", *ONLY_ACCOUNTING).stderr
    assert "accounting to 1 run" in said
    assert ("no libslurm.so.1" in said) == (source == "sacct")
    expected = (source, "COMPLETED", 4200, "NODE_FAIL", 600, 7)
    assert user.row(f"select accounting, state, energy_j, {FACTS} from runs") == expected
    elapsed_s = int(user.execute("sacct", "-nX", "-j", job, "-o", "ElapsedRaw").stdout)
    assert user.row("select state, energy_j, requested_memory_bytes, elapsed_s from jobs") == (
        "NODE_FAIL",
        4200,
        600 << 20,
        approx(elapsed_s, abs=1),
    )
