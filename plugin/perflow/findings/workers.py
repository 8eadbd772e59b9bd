"""A script's threads or worker processes get in each other's way."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.model.attribution import Frames, own_frames, responsible_function
from perflow.model.scripts import OWN_SCRIPT
from perflow.text import percent, plural, seconds

_LEAST_S = 0.5
# A main process that works under this part of the time is meant to wait, as for Pool.map.
_CONSUMES = 0.04
_STARVED_SHARE = 0.3
_SCRIPTS = """SELECT run_id, count(DISTINCT process_id) AS processes, count(DISTINCT rank) AS ranks
    FROM interpreters WHERE language != 'java' GROUP BY ALL"""
_GIL = """SELECT run_id, rank, process_id, thread, user_s + system_s AS cpu_s, waiting_for_gil_s
    FROM threads WHERE waiting_for_gil_s > 0"""
_THREAD_PATHS = """SELECT frames, modules, sum(cpu_s) AS cpu_s FROM stacks
    WHERE run_id = $run AND list_contains($processes::INTEGER[], process_id)
    GROUP BY ALL ORDER BY ALL"""
_FEEDING, _POOLS = Path(__file__).with_name("workers.sql").read_text().split(";\n")[:2]


@dataclass(frozen=True)
class _Scripts:
    processes: int
    ranks: int


@dataclass(frozen=True)
class _GilThread:
    rank: int | None
    process_id: int
    thread: int
    cpu_s: float
    waiting_for_gil_s: float


@dataclass(frozen=True)
class _Path:
    frames: list[str]
    modules: list[str | None]
    cpu_s: float


@dataclass(frozen=True)
class _Feeding:
    """A main process, in the time in which its workers ran."""

    rank: int | None
    workers: list[int]
    is_loader: bool
    wall_s: float
    own_s: float  # its main thread's, in the script's own functions and all that they call
    waiting_s: float  # for a CPU


@dataclass(frozen=True)
class _Pools:
    """The processes on a node that each have several threads in BLAS or OpenMP."""

    host: str
    processes: int
    threads: int
    waiting_s: float  # for a CPU, by the mean of their main threads


def _busiest_function(run: RunTables, processes: list[int]) -> str | None:
    sums: dict[Frames, float] = defaultdict(float)
    for path in run.query(_Path, _THREAD_PATHS, processes=processes):
        sums[own_frames(path.frames, path.modules)] += path.cpu_s
    return blamed[0] if (blamed := responsible_function(sums)) else None


def _has_workers(run: RunTables) -> bool:
    return any(each.processes > each.ranks for each in run.rows(_Scripts, _SCRIPTS))


@rule("gil")
def gil(run: RunTables) -> Iterator[Finding]:
    by_process = defaultdict(list)
    for thread in run.rows(_GilThread, _GIL):
        if thread.waiting_for_gil_s >= max(_LEAST_S, thread.cpu_s / 2):
            by_process[thread.process_id].append(thread)
    # Helpers that hardly run, as a queue's feeder, wait long for the GIL and hold nobody up.
    contended = [
        threads
        for threads in by_process.values()
        if threads[1:]
        if sum(t.cpu_s for t in threads) >= max(t.waiting_for_gil_s for t in threads) / 4
    ]
    waits = [fmean(thread.waiting_for_gil_s for thread in threads) for threads in contended]
    if not waits or not run.is_notable(cost_s := min(max(waits), run.runtime_s)):
        return
    worst = contended[waits.index(max(waits))]
    function = _busiest_function(run, [worst[0].process_id])
    yield Finding(
        "gil",
        cost_s,
        f"{len(worst)} threads take turns at Python's GIL{f' in {function}' if function else ''}, "
        "so only one of them runs at a time.",
        f"Each waited for it for {seconds(cost_s)}, and ran for "
        f"{seconds(fmean(thread.cpu_s for thread in worst))}.",
        "Use processes in their place, as with ProcessPoolExecutor, or a free-threaded Python. "
        "Until then, more CPUs will not help.",
        sorted({threads[0].rank for threads in contended if threads[0].rank is not None}),
        function,
        explains=("uneven_workers",),
    )


def _idle_s(main: _Feeding) -> float:
    return main.wall_s - main.own_s - main.waiting_s


@rule("starved")
def starved(run: RunTables) -> Iterator[Finding]:
    found = run.query(_Feeding, _FEEDING, own_script=OWN_SCRIPT) if _has_workers(run) else []
    mains = [
        main
        for main in found
        if main.is_loader or main.own_s >= _CONSUMES * main.wall_s
        if _idle_s(main) >= max(_LEAST_S, _STARVED_SHARE * run.runtime_s)
    ]
    if not mains:
        return
    worst = max(mains, key=_idle_s)
    function = _busiest_function(run, worst.workers)
    whose = "its DataLoader's" if worst.is_loader else "its"
    count = "num_workers" if worst.is_loader else "the number of workers"
    yield Finding(
        "starved",
        _idle_s(worst),
        f"The main process waits for {whose} {plural(len(worst.workers), 'worker')}, for "
        f"{percent(_idle_s(worst), run.row.elapsed_s)} of the run.",
        f"It worked for {seconds(worst.own_s)} of the {seconds(worst.wall_s)} in which they ran"
        + (f", mostly in {function}." if function else "."),
        f"Make that work cheaper, or do it once beforehand. Or raise {count}, and "
        "--cpus-per-task with it.",
        sorted({main.rank for main in mains if main.rank is not None}),
        function,
        explains=("serial_phase",),
    )


@rule("blas_threads")
def blas_threads(run: RunTables) -> Iterator[Finding]:
    if not any(each.processes > 1 for each in run.rows(_Scripts, _SCRIPTS)):
        return
    for pools in run.query(_Pools, _POOLS):
        host = run.hosts[pools.host]
        cpus = host.cpus_allocated or host.cpus_online or pools.threads
        if pools.threads > cpus and run.is_notable(cost_s := min(pools.waiting_s, run.runtime_s)):
            yield Finding(
                "blas_threads",
                cost_s,
                f"{pools.processes} processes each start their own BLAS threads, so "
                f"{pools.threads} share {plural(cpus, 'CPU')}.",
                f"On {pools.host}, their main threads each waited {seconds(cost_s)} for a CPU.",
                "Set OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1 before the script starts, or use "
                "fewer workers.",
                explains=("oversubscription", "spinning"),
            )
            return


RULES = (gil, starved, blas_threads)
