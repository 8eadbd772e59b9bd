"""What mode = auto costs a job, under a real Slurm, beside the same Slurm without the plugin."""

import statistics
import time
from collections.abc import Iterator

import perflow
from bench import Bench, said
from cluster import Cluster, cluster
from figures import Figure
from mpi import own_call_ns
from workloads import Workload, region_ns, workloads

_IDLE_S = 2
_AUTO = "mode = auto\nmin_seconds = 1"
_TIMED = "bash", "-c", 'echo began $EPOCHREALTIME; "$@"; echo; echo ended $EPOCHREALTIME', "-"
_CALLS = """SELECT sum(calls) FILTER (call SIMILAR TO 'MPI_(Test|Iprobe).*') / any_value(rank_s),
        sum(calls) / any_value(rank_s)
    FROM mpi JOIN latest USING (run_id)"""
_REGIONS = "SELECT sum(calls) / any_value(rank_s) FROM parallel_regions JOIN latest USING (run_id)"
_LATEST = """CREATE VIEW latest AS
    SELECT run_id, ranks * elapsed_s AS rank_s FROM runs ORDER BY started_at DESC LIMIT 1"""


def _after_idling_s(site: Cluster, settings: str | None, *words: object, **variables: str) -> float:
    """An automatic step is collected after it has ended, which must not fall in the next."""
    time.sleep(_IDLE_S)
    return site.srun(settings, *words, **variables).wall_s


def _times_s(site: Cluster, settings: str | None, work: Workload) -> tuple[float, float]:
    """The tasks' own, and the rest of srun's."""
    time.sleep(_IDLE_S)
    cost = site.srun(settings, *_options(work), *_TIMED, *work.command, **_variables(work))
    own_s = max(said("ended", cost.output)) - min(said("began", cost.output))
    return own_s, cost.wall_s - own_s


def _options(work: Workload) -> tuple[object, ...]:
    return "-n", work.ranks, "-c", work.threads


def _variables(work: Workload) -> dict[str, str]:
    spinning = {"OMPI_MCA_btl": "self,vader", "OMPI_MCA_mpi_yield_when_idle": "0"}
    return spinning | {"OMP_NUM_THREADS": str(work.threads)}


def _whole_run(bench: Bench, site: Cluster, work: Workload, lost: float) -> Iterator[Figure]:
    added, around = [], []
    for turn in range(2 * bench.rounds):
        times = {way: _times_s(site, way, work) for way in (None, _AUTO)[:: (-1) ** turn]}
        added.append(100 * (times[_AUTO][0] / times[None][0] - 1))
        around.append(1000 * (times[_AUTO][1] - times[None][1]))
    yield Figure(f"{work.name}: added to its tasks' wall time", added, "%")
    yield Figure("  added to srun's, around them", around, "ms")
    site.srun("", "--perflow=freq=100", *_options(work), *work.command, **_variables(work))
    with perflow.connect(site.store) as connection:
        connection.execute(_LATEST)
        regions = float(connection.sql(_REGIONS).fetchall()[0][0] or 0)
        polls, calls = (float(each or 0) for each in connection.sql(_CALLS).fetchall()[0])
    costs_ns = own_call_ns(bench)
    in_calls = (polls * max(costs_ns[:2]) + (calls - polls) * max(costs_ns[2:])) / 1e7
    if regions:
        yield Figure("  added to a parallel region", each_ns := region_ns(bench), "ns")
        in_calls += regions * statistics.median(each_ns) / 1e7
    rates = f"{calls:,.0f} MPI calls and {regions:,.0f} regions a second"
    yield Figure(f"  derived, at {rates}", [lost + in_calls], "%", 0.5)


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
            rounds = range(4 * bench.rounds)  # each has only 100 samples
            outputs = [site.srun(settings, gaps, 30, "signal").output for _ in rounds]
            lost = [100 * said("share", output)[0] for output in outputs]
            yield Figure(f"{label}: lost to samples", lost, "%")
        costs = [1e6 * said("share", each)[0] / said("signals", each)[0] for each in outputs]
        yield Figure("  for each sample", costs, "µs")
        for work in workloads(bench):
            yield from _whole_run(bench, site, work, statistics.median(lost))
