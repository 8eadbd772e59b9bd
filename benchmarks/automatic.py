"""What mode = auto costs a job, under a real Slurm, beside the same Slurm without the plugin."""

import statistics
import time
from collections.abc import Iterator

import perflow
from bench import Bench, said
from cluster import Cluster, cluster
from figures import Figure
from mpi import own_call_ns
from workloads import Workload, workloads

_IDLE_S = 2
_AUTO = "mode = auto\nmin_seconds = 1"
_CALLS = """SELECT sum(calls) FILTER (call SIMILAR TO 'MPI_(Test|Iprobe).*') / any_value(rank_s),
        sum(calls) / any_value(rank_s)
    FROM mpi JOIN (
        SELECT run_id, ranks * elapsed_s AS rank_s FROM runs ORDER BY started_at DESC LIMIT 1
    ) USING (run_id)"""


def _after_idling_s(site: Cluster, settings: str | None, *words: object, **variables: str) -> float:
    """An automatic step is collected after it has ended, which must not fall in the next."""
    time.sleep(_IDLE_S)
    return site.srun(settings, *words, **variables).wall_s


def _whole_run(bench: Bench, site: Cluster, work: Workload, lost: float) -> Iterator[Figure]:
    words = "-n", work.ranks, "-c", work.threads, *work.command
    variables = {"OMP_NUM_THREADS": str(work.threads), "OMPI_MCA_btl": "self,vader"}
    variables["OMPI_MCA_mpi_yield_when_idle"] = "0"
    added = []
    for _ in range(bench.rounds):
        plain, auto = (_after_idling_s(site, way, *words, **variables) for way in (None, _AUTO))
        added.append(100 * (auto / plain - 1))
    yield Figure(f"{work.name}: added to srun's wall time", added, "%")
    site.srun("", "--perflow=freq=100", *words, **variables)
    with perflow.connect(site.store) as connection:
        polls, calls = (float(each or 0) for each in connection.sql(_CALLS).fetchall()[0])
    costs_ns = own_call_ns(bench)
    in_calls = (polls * max(costs_ns[:2]) + (calls - polls) * max(costs_ns[2:])) / 1e7
    yield Figure(f"  derived, at {calls:,.0f} MPI calls a second", [lost + in_calls], "%", 0.5)


def steps(bench: Bench) -> Iterator[Figure]:
    """The first is too brief to keep. The second waits while its job's facts are read."""
    with cluster(bench) as site:
        for words, pairs, at_most in ((["true"], 3, 20), (["sleep", "1.1"], 1, None)):
            added = [
                1000 * (_after_idling_s(site, _AUTO, *words) - _after_idling_s(site, None, *words))
                for _ in range(pairs * bench.rounds)
            ]
            yield Figure(f"added to `srun {' '.join(words)}` on an idle node", added, "ms", at_most)


def figures(bench: Bench) -> Iterator[Figure]:
    gaps = bench.build("gaps")
    with cluster(bench) as site:
        ways = {"no plugin": None, "auto with a counter": f"{_AUTO}\nauto_spec = task-clock"}
        for label, settings in (ways | {"auto": _AUTO}).items():
            outputs = [site.srun(settings, gaps, 30, "signal").output for _ in range(bench.rounds)]
            lost = [100 * said("share", output)[0] for output in outputs]
            yield Figure(f"{label}: lost to samples", lost, "%")
        costs = [1e6 * said("share", each)[0] / said("signals", each)[0] for each in outputs]
        yield Figure("  for each sample", costs, "µs")
        for work in workloads(bench):
            yield from _whole_run(bench, site, work, statistics.median(lost))
