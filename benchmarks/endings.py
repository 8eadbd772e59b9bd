"""What a user waits for once a minute's run of LAMMPS has ended, and what it leaves on disk."""

import os
import shutil
import sys
import time
from collections.abc import Iterator

import perflow
from bench import MPIRUN, Bench, perf_record, said
from cluster import cluster
from figures import Figure, ratios

_RANKS = 8
_APART = "-partition", f"{_RANKS}x1", "-plog", "none", "-pscreen", "none"
_SAYS_ITS_END = "bash", "-c", '"$@" >/dev/null; echo ended $EPOCHREALTIME', "-"


def lammps_for(bench: Bench, seconds: int, cells: int = 10) -> list[str]:
    return bench.lammps(f"timer timeout {seconds}\nrun 100000000", cells)


def _since_the_end_s(output: str) -> float:
    return time.time() - max(said("ended", output))


def _loading_s(bench: Bench) -> float:
    time.sleep(2)  # a virtual machine's host takes idle pages back, as it does during a job
    tuned = "import os, perflow.collect.tuning as t; t.tune_for_collecting()"
    program = f"{tuned}; import numpy, pyarrow.parquet; os._exit(0)"
    return bench.cost(sys.executable, "-I", "-c", program).wall_s


def srun_s_return(bench: Bench) -> Iterator[Figure]:
    """With fewer CPUs than ranks, the rate rises so that the samples are as many.

    Each rank has a melt of its own, since ranks that yield to each other are sampled less often.
    """
    hz = min(10_000, 1000 * _RANKS // min(_RANKS, os.cpu_count() or 1))
    waits: dict[str, list[float]] = {"plain": [], "PerFlow": []}
    with cluster(bench) as site:
        for _ in range(min(bench.rounds, 3)):
            for name, seconds, flags in (
                ("plain", 2, []),
                ("PerFlow", 60, [f"--perflow=freq={hz}"]),
            ):
                command = *flags, "-n", _RANKS, *_SAYS_ITS_END, *lammps_for(bench, seconds), *_APART
                waits[name].append(_since_the_end_s(site.srun("", *command).output))
        with perflow.connect(site.store) as connection:
            samples = [row[0] for row in connection.sql("SELECT samples FROM runs").fetchall()]
    yield Figure("last task's exit to srun's return: plain", waits["plain"], "s")
    yield Figure(f"  after a minute of {_RANKS} ranks at {hz:,} Hz", waits["PerFlow"], "s", 0.35)
    yield Figure("  the first time, when it copies every binary", waits["PerFlow"][:1], "s")
    yield Figure("  the samples of each run", samples, "")
    loading = [_loading_s(bench) for _ in range(bench.rounds)]
    yield Figure("  a Python that only loads numpy and Parquet", loading, "s")


def first_report(bench: Bench) -> Iterator[Figure]:
    command = *MPIRUN, 2, *_SAYS_ITS_END, *lammps_for(bench, 60)
    fresh, store = bench.empty("fresh"), bench.folder / "reported"
    collected_s = _since_the_end_s(bench.perflow(fresh, "run", "--", *command).output)
    recorded_s = _since_the_end_s(bench.cost(*perf_record(1000), "--", *command).output)
    ours, theirs = [], []
    for _ in range(min(bench.rounds, 3)):
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(fresh, store)
        ours.append(collected_s + bench.perflow(store, "report").wall_s)
        theirs.append(recorded_s + bench.cost("perf", "report", "--stdio").wall_s)
    yield Figure("a minute of 2 ranks, its end to the first report: PerFlow", ours, "s", 0.8)
    yield Figure("  perf report", theirs, "s")
    yield Figure("  PerFlow / perf", ratios(ours, theirs), "", 1)
    files = [p for p in store.rglob("*") if p.is_file() and p.parent.name != "binaries"]
    stored = sum(path.stat().st_size for path in files if path.suffix != ".symcache")
    data = (bench.folder / "perf.data").stat().st_size
    (bench.folder / "perf.data").unlink()
    yield Figure("stored, without binaries and their line tables", [stored / 1e6], "MB")
    yield Figure("  perf.data / that", [data / stored], "", at_least=500)
    with_tables = sum(path.stat().st_size for path in files)
    yield Figure("  the same, with the line tables", [data / with_tables], "")
