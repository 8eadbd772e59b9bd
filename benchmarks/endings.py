"""What a user waits for once a minute's run of LAMMPS has ended, and what it leaves on disk."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

import perflow
from bench import MPIRUN, PERFLOW, SAYS_ITS_TIMES, Bench, perf_record, said
from cluster import Cluster, cluster
from figures import Figure, ratios
from perflow.store.nodefile import NodeFile, NodeWriter

_RANKS, _MOST_HZ, _RETURN_S = 8, 10_000, 0.35
_CPUS = min(_RANKS, os.cpu_count() or 1)
# What a spool of the default size keeps of one thread at 1 kHz, if no event is counted.
_SAMPLES_IN_AN_HOUR = 560_000
_COLLECTING = "numpy, pyarrow.parquet"
_REPORTING = f"{_COLLECTING}, pyarrow.compute, capstone, symbolic, duckdb, click, rich.table"
_APART = "-partition", f"{_RANKS}x1", "-plog", "none", "-pscreen", "none"


def lammps_for(bench: Bench, seconds: int, cells: int = 10) -> list[str]:
    return bench.lammps(f"timer timeout {seconds}\nrun 100000000", cells)


def _since_the_end_s(output: str) -> float:
    return time.time() - max(said("ended", output))


def _loading_s(bench: Bench, libraries: str) -> float:
    time.sleep(2)  # a virtual machine's host takes idle pages back, as it does during a job
    tuned = "import os, perflow.collect.tuning as t; t.tune_for_collecting()"
    program = f"{tuned}; import {libraries}; os._exit(0)"
    return bench.cost(sys.executable, "-I", "-c", program).wall_s


def _wait_s(bench: Bench, site: Cluster, seconds: int, hz: int | None, settings: str = "") -> float:
    """Each rank has a melt of its own, since ranks that yield to each other are sampled less."""
    flags = [f"--perflow=freq={hz}"] if hz else []
    command = *flags, "-n", _RANKS, *SAYS_ITS_TIMES, *lammps_for(bench, seconds), *_APART
    return _since_the_end_s(site.srun(settings, *command).output)


def _samples(site: Cluster) -> list[int]:
    with perflow.connect(site.store) as connection:
        return [row[0] for row in connection.sql("SELECT samples FROM runs").fetchall()]


def srun_s_return(bench: Bench) -> Iterator[Figure]:
    """With fewer CPUs than ranks, the rate rises so that the samples are as many."""
    hz = min(_MOST_HZ, 1000 * _RANKS // _CPUS)
    with cluster(bench) as site:
        rounds = [
            (_wait_s(bench, site, 2, None), _wait_s(bench, site, 60, hz))
            for _ in range(min(bench.rounds, 5))
        ]
        samples = _samples(site)
    plain, waits = zip(*rounds, strict=True)
    yield Figure("last task's exit to srun's return: plain", plain, "s")
    yield Figure(f"  after a minute of {_RANKS} ranks at {hz:,} Hz", waits, "s", _RETURN_S)
    yield Figure("  the first time, when it copies every binary", waits[:1], "s")
    yield Figure("  the samples of each run", samples, "")


def _encoding_s(node_file: Path) -> float:
    tables = [pa.Table.from_batches([batch]) for batch in NodeFile(node_file).batches("sample")]
    began = time.perf_counter()
    with open(os.devnull, "wb") as nowhere, closing(NodeWriter(nowhere)) as writer:
        for table in tables:
            writer.add("sample", table)
        writer.finish()
    return time.perf_counter() - began


def after_an_hour(bench: Bench) -> Iterator[Figure]:
    """It takes an hour's samples in minutes: at the highest rate, into a spool that thins none."""
    seconds = _SAMPLES_IN_AN_HOUR * _RANKS // (_MOST_HZ * _CPUS)
    with cluster(bench) as site:
        _wait_s(bench, site, 2, _MOST_HZ)  # which copies the binaries
        waits = [
            _wait_s(bench, site, seconds, _MOST_HZ, "spool_mb = 128")
            for _ in range(min(bench.rounds, 3))
        ]
        samples = sorted(_samples(site))[1:]
    largest = max(site.store.glob("*/nodes/*/*.parquet"), key=lambda path: path.stat().st_size)
    encoding = [_encoding_s(largest) for _ in range(bench.rounds)]
    yield Figure(f"srun's return, with an hour's samples of {_RANKS} ranks", waits, "s", _RETURN_S)
    yield Figure("  the samples of each run", samples, "")
    yield Figure("  only encoding them as Parquet", encoding, "s")


@dataclass(frozen=True)
class _FirstReport:
    collected_s: float
    reported_s: float


def _first_report(bench: Bench, store: Path, command: tuple[object, ...]) -> _FirstReport:
    collected_s = _since_the_end_s(bench.perflow(store, "run", "--", *command).output)
    return _FirstReport(collected_s, bench.perflow(store, "report").wall_s)


def _interpreter_share(bench: Bench, store: Path, *kept: str) -> float:
    """Of the CPU time of a first report, in a copy of `store` that has only the folders `kept`."""
    (own,), copy = store.iterdir(), bench.empty("profiled")
    (copy / own.name).mkdir(mode=0o700)
    for name in kept:
        shutil.copytree(own / name, copy / own.name / name)
    record = "perf", "record", "-N", "-e", "cpu-clock", "-F", 2000, "-o", "report.data"
    bench.cost(*record, PERFLOW, "report", variables={"PERFLOW_STORE": str(copy)})
    by_file = bench.cost("perf", "report", "-i", "report.data", "--stdio", "--sort", "dso").output
    return sum(map(float, re.findall(r"([\d.]+)% +(?:lib)?python3", by_file))) / 100


def _waits(
    what: str, rounds: Sequence[_FirstReport], perf_s: list[float], interpreter_share: float
) -> Iterator[Figure]:
    whole = [each.collected_s + each.reported_s for each in rounds]
    yield Figure(what, whole, "s", 0.8)
    yield Figure("  of that, until it is stored", [each.collected_s for each in rounds], "s")
    yield Figure("  over perf's", ratios(whole, perf_s), "", 1)
    yield Figure("  the interpreter's share of the report's CPU time", [interpreter_share], "")
    rest = [each.collected_s + each.reported_s * (1 - interpreter_share) for each in rounds]
    yield Figure("  the whole wait without that share of the report", rest, "s")


def _copying_s(bench: Bench, store: Path) -> float:
    """Until the copies are on the disk, as the store's are."""
    (binaries,) = store.glob("*/binaries")
    script = 'cp "$1"/* "$2" && sync "$2"/*'
    return bench.cost("sh", "-c", script, "-", binaries, bench.empty("copies")).wall_s


def first_report(bench: Bench) -> Iterator[Figure]:
    command = *MPIRUN, 2, *SAYS_ITS_TIMES, *lammps_for(bench, 60)
    new, known, processed_s, perf_s = [], [], [], []
    for _ in range(min(bench.rounds, 3)):
        new.append(_first_report(bench, store := bench.empty("reported"), command))
        processed_s.append(bench.perflow(store, "report").wall_s)
        again = shutil.copytree(store, bench.empty("reported-again"), dirs_exist_ok=True)
        known.append(_first_report(bench, again, command))
        recorded_s = _since_the_end_s(bench.cost(*perf_record(1000), "--", *command).output)
        perf_s.append(recorded_s + bench.cost("perf", "report", "--stdio").wall_s)
    yield Figure("a minute of 2 ranks, its end to the first report: perf", perf_s, "s")
    share = _interpreter_share(bench, store, "nodes", "binaries")
    yield from _waits("PerFlow, in an empty store", new, perf_s, share)
    share = _interpreter_share(bench, store, "nodes", "binaries", "symbols")
    yield from _waits(
        "PerFlow, with the binaries and line tables in the store", known, perf_s, share
    )
    yield Figure("the report of a run that is processed already", processed_s, "s")
    loading_s = [
        _loading_s(bench, _COLLECTING) + _loading_s(bench, _REPORTING) for _ in range(bench.rounds)
    ]
    yield Figure("two Pythons that only load the two commands' libraries", loading_s, "s")
    copying_s = [_copying_s(bench, store) for _ in range(bench.rounds)]
    yield Figure("only copying the binaries, with cp", copying_s, "s")
    files = [p for p in store.rglob("*") if p.is_file() and p.parent.name != "binaries"]
    stored = sum(path.stat().st_size for path in files if path.suffix != ".symcache")
    data = (bench.folder / "perf.data").stat().st_size
    (bench.folder / "perf.data").unlink()
    yield Figure("stored, without binaries and their line tables", [stored / 1e6], "MB")
    yield Figure("  perf.data / that", [data / stored], "", at_least=500)
    with_tables = sum(path.stat().st_size for path in files)
    yield Figure("  the same, with the line tables", [data / with_tables], "")
