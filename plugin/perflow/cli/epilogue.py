"""Prints the five lines that end a batch job's output. The job's collector runs it."""

import sys
from datetime import UTC, datetime

from perflow.analysis.efficiency.result import efficiency_since
from perflow.analysis.query import fetch, select
from perflow.analysis.report import StoredFinding
from perflow.analysis.runs import Run
from perflow.on_demand import process_job
from perflow.render.epilogue import epilogue_lines
from perflow.render.terminal import say
from perflow.store.catalog import Catalog
from perflow.store.paths import Store, own_name

# The clocks of a job's nodes, and of its storage, may differ by this much.
_SKEW_S = 60


def main(job_id: int, started_s: float) -> None:
    store, user, since_s = Store.locate(), own_name(), started_s - _SKEW_S
    process_job(store, job_id, since_s)
    catalog = Catalog(store, user)
    with catalog.connect({"runs"}) as connection:
        rest = "FROM runs WHERE job_id = ? AND epoch(started_at) >= ? ORDER BY started_at"
        runs = select(connection, Run, rest, job_id, since_s)
        runs = [run for run in runs if run.restart == runs[-1].restart]
        run_ids = [run.run_id for run in runs]
        catalog.narrow(connection, {user}, run_ids, {"findings"})
        findings = fetch(connection, StoredFinding, "job_findings", runs=run_ids)
    since = datetime.fromtimestamp(since_s, UTC)
    result = efficiency_since(user, since, run_ids, with_other_tasks=False)[-1]
    for line in epilogue_lines(runs[0].job or "", result, findings):
        say(line)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]) / 1e9)
