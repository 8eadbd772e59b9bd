"""The help-desk tickets that need Slurm. tests/tickets has the rest."""

import pytest

from harness.steal import timing

pytestmark = pytest.mark.undisturbed


def kinds(cluster, job):
    query = """select findings.kind from findings join runs using (run_id)
        where ? in (job_id, array_job_id) order by cost_s desc, 1"""
    return [kind for (kind,) in cluster.sql(query, job)]


@pytest.mark.parametrize(
    ("kind", "wasteful"), [("memory_request", "--mem=7G"), ("time_request", "--time=10:00:00")]
)
def test_a_request_that_is_far_too_large(cluster, apps, kind, wasteful):
    script, fitting = f"{apps.crowd} 1 0.8 100", ("--perflow", "--mem=400M", "--time=5")
    ticket, twin = cluster.sbatch(script, *fitting, wasteful), cluster.sbatch(script, *fitting)
    with timing():
        assert (kinds(cluster, ticket), kinds(cluster, twin)) == ([kind], [])


def test_an_array_with_one_task_that_sleeps(cluster, apps):
    script = f'{apps.crowd} 1 0.5 1; [ "$SLURM_ARRAY_TASK_ID" != "$SLOW" ] || sleep 2.5'
    options = "--perflow", "--array=1-3%1", "--mem=400M", "--time=5"
    ticket = cluster.sbatch(f"SLOW=2; {script}", *options)
    twin = cluster.sbatch(script, *options)
    with timing():
        assert (kinds(cluster, ticket), kinds(cluster, twin)) == (["sleep"], [])
        assert "Task 2 took" in cluster.perflow("report", ticket).stdout
