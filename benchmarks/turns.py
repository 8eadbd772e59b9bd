"""What `--perflow` costs a running program, from brief turns with it on and off inside one run."""

import math
import statistics
from collections.abc import Iterator

import perflow
from bench import MPIRUN, PERFLOW, Bench, said
from figures import Figure, ratios
from workloads import floor_library, write_hpcc_input

# Ranks that wait for each other are noisier than one, and need a minute to resolve as much.
_SECONDS = {1: 20, 2: 60}
_SAYS_ITS_TIME = "bash", "-c", 'echo began $EPOCHREALTIME; "$@"; echo ended $EPOCHREALTIME', "-"
_RESOLUTION_PERCENT = 0.2
_WAYS = "plain", "again", "empty", "planted", "runtime"


def _typical(each: list[float]) -> float:
    """The mean of the middle half, since the host takes whole milliseconds from a few turns."""
    logs = sorted(map(math.log, each))
    return math.exp(statistics.fmean(logs[len(logs) // 4 : len(logs) - len(logs) // 4]))


class _Run:
    def __init__(self, bench: Bench, program: str, work: str, ranks: int) -> None:
        command = *MPIRUN, ranks, "env", "LD_BIND_NOW=1", program, work, _SECONDS[ranks]
        output = bench.perflow(store := bench.empty("turned"), "run", "--", *command).output
        self._seconds = {way: said(way, output) for way in _WAYS}
        if not self._seconds["plain"] or not said("slots", output)[0]:
            raise RuntimeError(f"the runtime's handler or its MPI wrappers were not in {work}")
        # A turn does its work twice, and times the second.
        self.spun_percent = 100 * said("spun", output)[0] / (2 * sum(self._seconds["empty"]))
        with perflow.connect(store) as connection:
            share = "SELECT observer_cpu_s / elapsed_s FROM runs JOIN hosts USING (run_id)"
            self.observer_share: float = connection.sql(share).fetchall()[0][0] / ranks

    def ratio(self, way: str, over: str) -> float:
        return _typical(ratios(self._seconds[way], self._seconds[over]))


def _runs(bench: Bench, work: str, ranks: int) -> list[_Run]:
    program = bench.build("turns", "-ldl", compiler="mpicc.openmpi")
    # 2,000 atoms for each rank. After 400 steps they have melted, and each turn is like the next.
    bench.lammps("run 400", 8 if ranks == 1 else 10)
    return [_Run(bench, program, work, ranks) for _ in range(bench.rounds)]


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
    for name, work, ranks, at_most in (
        ("LAMMPS, 2 ranks", "lammps", 2, 1.005),
        ("recursion", "recursion", 1, None),
        ("ping-pong", "ping-pong", 2, None),
    ):
        runs = _runs(bench, work, ranks)
        yield Figure(f"{name}: no profiler / none", [r.ratio("again", "plain") for r in runs], "")
        yield Figure("  an empty handler / none", [r.ratio("empty", "plain") for r in runs], "")
        yield Figure("  the runtime / empty", [r.ratio("runtime", "empty") for r in runs], "")
        for over, most in (("empty", at_most), ("plain", None)):
            whole = [run.ratio("runtime", over) + run.observer_share for run in runs]
            yield Figure(f"  the runtime and the observer / {over}", whole, "", most)


def hpcc(bench: Bench) -> Iterator[Figure]:
    """No piece of HPCC is like the next, so whole runs take turns. Each value is of five."""
    write_hpcc_input(bench, 2000)
    ways = {
        "plain": ([], []),
        "empty": ([], ["env", f"LD_PRELOAD={floor_library(bench)}"]),
        "runtime": ([PERFLOW, "run", "--"], []),
    }
    variables = {"PERFLOW_STORE": str(bench.empty("turned"))}

    def seconds(outside: list[str], inside: list[str]) -> float:
        command = *outside, *_SAYS_ITS_TIME, *MPIRUN, 2, *inside, "hpcc"
        output = bench.cost(*command, variables=variables).output
        return said("ended", output)[0] - said("began", output)[0]

    rounds = [
        [{way: seconds(*how) for way, how in ways.items()} for _ in range(5)]
        for _ in range(bench.rounds)
    ]
    yield Figure("HPCC, 2 ranks: a plain run", [five[0]["plain"] for five in rounds], "s")
    for label, way, over, at_most in (
        ("  an empty handler / none", "empty", "plain", None),
        ("  the runtime and the observer / empty", "runtime", "empty", 1.03),
        ("  the runtime and the observer / plain", "runtime", "plain", None),
    ):
        found = [_typical([each[way] / each[over] for each in five]) for five in rounds]
        yield Figure(label, found, "", at_most)
