"""What PerFlow costs a running program, from brief turns with it on and off inside one run."""

from collections.abc import Iterator
from pathlib import Path

import perflow
from bench import MPIRUN, Bench, said
from cluster import AUTOMATIC, SPINNING, Cluster, cluster
from figures import Figure, ratios, typical

_SECONDS = 60  # on a busy host, 20 resolve only about 0.3 %
_RESOLUTION_PERCENT = 0.2
_WAYS = "plain", "again", "empty", "planted", "profiled"
# Each one's name in turns.c, and its ranks.
_WORKS = {
    "LAMMPS, 2 ranks": ("lammps", 2),
    "recursion": ("recursion", 1),
    "ping-pong": ("ping-pong", 2),
}
_OBSERVER_SHARE = """SELECT observer_cpu_s / elapsed_s FROM runs JOIN hosts USING (run_id)
    ORDER BY started_at DESC LIMIT 1"""


class _Run:
    """The newest in a store."""

    def __init__(self, output: str, store: Path, ranks: int) -> None:
        self._output = output
        self._seconds = {way: said(way, output) for way in _WAYS}
        if not self._seconds["plain"] or not said("switched", output)[0]:
            raise RuntimeError("the turns found nothing of PerFlow's to switch on and off")
        with perflow.connect(store) as connection:
            self.observer_share: float = connection.sql(_OBSERVER_SHARE).fetchall()[0][0] / ranks

    @property
    def spun_percent(self) -> float:
        # A turn does its work twice, and times the second.
        return 100 * said("spun", self._output)[0] / (2 * sum(self._seconds["empty"]))

    def ratio(self, way: str, over: str) -> float:
        return typical(ratios(self._seconds[way], self._seconds[over]))


def _program(bench: Bench, ranks: int) -> str:
    # 2,000 atoms for each rank. After 400 steps they have melted, and each turn is like the next.
    bench.lammps("run 400", 8 if ranks == 1 else 10)
    return bench.build("turns", "-ldl", compiler="mpicc.openmpi")


def _runs(bench: Bench, work: str, ranks: int) -> list[_Run]:
    command = *MPIRUN, ranks, "env", "LD_BIND_NOW=1", _program(bench, ranks), work, _SECONDS
    store = bench.empty("turned")
    return [
        _Run(bench.perflow(store, "run", "--", *command).output, store, ranks)
        for _ in range(bench.rounds)
    ]


def _percent(runs: list[_Run], way: str, over: str) -> list[float]:
    return [100 * (run.ratio(way, over) - 1) for run in runs]


def calibration(bench: Bench) -> Iterator[Figure]:
    """With one rank, which no other's loss can hold up."""
    runs = _runs(bench, "lammps", 1)
    none, planted = _percent(runs, "again", "plain"), _percent(runs, "planted", "empty")
    spun = [run.spun_percent for run in runs]
    yield Figure("LAMMPS, 1 rank: no profiler reads", none, "%")
    yield Figure("  its error", list(map(abs, none)), "%", _RESOLUTION_PERCENT)
    yield Figure("a handler that spins for 10 µs takes, by its own clock", spun, "%")
    yield Figure("  and reads", planted, "%")
    errors = [abs(read - true) for read, true in zip(planted, spun, strict=True)]
    yield Figure("  its error", errors, "%", _RESOLUTION_PERCENT)


def figures(bench: Bench) -> Iterator[Figure]:
    """The observer cannot be turned off, so its CPU time is added: the job holds every CPU."""
    for name, (work, ranks) in _WORKS.items():
        runs = _runs(bench, work, ranks)
        yield Figure(f"{name}: no profiler / none", [r.ratio("again", "plain") for r in runs], "")
        yield Figure("  an empty handler / none", [r.ratio("empty", "plain") for r in runs], "")
        yield Figure("  the runtime / empty", [r.ratio("profiled", "empty") for r in runs], "")
        for over, most in (("empty", 1.005 if work == "lammps" else None), ("plain", None)):
            whole = [run.ratio("profiled", over) + run.observer_share for run in runs]
            yield Figure(f"  the runtime and the observer / {over}", whole, "", most)


def _automatic_run(bench: Bench, site: Cluster, work: str, ranks: int) -> _Run:
    command = "-n", ranks, _program(bench, ranks), work, _SECONDS, "observer"
    output = site.srun(AUTOMATIC, *command, **SPINNING).output
    site.settle()
    return _Run(output, site.store, ranks)


def automatic(bench: Bench) -> Iterator[Figure]:
    """The observer's samples are turned on and off, and its own CPU time is added."""
    with cluster(bench) as site:
        for name, (work, ranks) in _WORKS.items():
            runs = [_automatic_run(bench, site, work, ranks) for _ in range(bench.rounds)]
            yield Figure(f"{name}: no profiler reads", _percent(runs, "again", "plain"), "%")
            sampling = _percent(runs, "profiled", "plain")
            yield Figure("  the samples cost", sampling, "%")
            whole = [p + 100 * run.observer_share for p, run in zip(sampling, runs, strict=True)]
            yield Figure("  the samples and the observer", whole, "%")
