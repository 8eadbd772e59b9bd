"""What mode = auto costs a job, under a real Slurm, beside the same Slurm without the plugin."""

import os
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

import perflow
from bench import Bench, said
from cluster import AUTOMATIC, SPINNING, Cluster, cluster
from figures import Figure
from workloads import Workload, build_small_ones, write_hpcc_input

_IDLE_S = 2
_LENGTH_S = 60  # the briefest step that a site keeps, by default
_LATEST = """SELECT observer_cpu_s, observer_memory_bytes, samples, elapsed_s
    FROM runs JOIN hosts USING (run_id) ORDER BY started_at DESC LIMIT 1"""


@dataclass(frozen=True)
class _Observed:
    cpu_s: float  # by the kernel's clock of the observer's process, from its fork on
    memory_bytes: int
    samples: int
    elapsed_s: float


def _observed(site: Cluster) -> _Observed:
    site.settle()
    with perflow.connect(site.store) as connection:
        return _Observed(*connection.sql(_LATEST).fetchall()[0])


def _after_idling_s(site: Cluster, settings: str | None, *words: object) -> float:
    """An automatic step is collected after it has ended, which must not fall in the next."""
    time.sleep(_IDLE_S)
    return site.srun(settings, *words).wall_s


def steps(bench: Bench) -> Iterator[Figure]:
    """The first is too brief to keep. The second waits while its job's facts are read."""
    settings = "mode = auto\nmin_seconds = 1"
    with cluster(bench) as site:
        for words, pairs, at_most in ((["true"], 3, 20), (["sleep", "1.1"], 1, None)):
            added = [
                1000
                * (_after_idling_s(site, settings, *words) - _after_idling_s(site, None, *words))
                for _ in range(pairs * bench.rounds)
            ]
            yield Figure(f"added to `srun {' '.join(words)}` on an idle node", added, "ms", at_most)


def _long_workloads(bench: Bench) -> list[Workload]:
    small = build_small_ones(bench)
    write_hpcc_input(bench, 5000)
    storm = "for i in $(seq 10000); do /bin/true; done"
    lammps = f"timer timeout {_LENGTH_S} every 100\nrun 100000000"
    return [
        Workload("LAMMPS", 2, 1, bench.lammps(lammps)),
        Workload("HPCC", 2, 1, ["hpcc"]),
        Workload("OpenMP", 1, 2, [small, "openmp", str(_LENGTH_S)]),
        Workload("recursion", 1, 1, [small, "recursion", str(_LENGTH_S)]),
        Workload("ping-pong", 2, 1, [small, "ping-pong", str(_LENGTH_S)]),
        Workload(
            "storms of 10,000 processes",
            1,
            1,
            ["bash", "-c", f"while ((SECONDS < {_LENGTH_S})); do {storm}; done"],
        ),
    ]


def _sample_us(bench: Bench, site: Cluster) -> list[float]:
    """What a thread loses to one sample, by the gaps in its clock with samples and without."""
    gaps, costs = bench.build("gaps"), []
    for _ in range(bench.rounds):
        plain = said("share", site.srun(None, gaps, 30, "alone").output)[0]
        sampled = said(
            "share", site.srun("", "--perflow=nopreload,freq=200", gaps, 30, "alone").output
        )[0]
        run = _observed(site)
        costs.append(1e6 * (sampled - plain) * run.elapsed_s / run.samples)
    return costs


def figures(bench: Bench) -> Iterator[Figure]:
    """The cost is all the CPU time that the job loses, over the time of the CPUs that it holds."""
    with cluster(bench) as site:
        yield Figure(
            "a sample, in the thread that it interrupts", each_us := _sample_us(bench, site), "µs"
        )
        for work in _long_workloads(bench):
            options = "-n", work.ranks, "-c", work.threads
            site.srun(
                AUTOMATIC, *options, *work.command, **SPINNING, OMP_NUM_THREADS=str(work.threads)
            )
            run = _observed(site)
            lost_s = run.cpu_s + run.samples * statistics.median(each_us) / 1e6
            cpus = work.ranks * work.threads
            yield Figure(
                f"{work.name}, {run.elapsed_s:.0f} s",
                [100 * lost_s / run.elapsed_s / cpus],
                "%",
                0.2,
            )
            yield Figure("  the observer, of one core", [100 * run.cpu_s / run.elapsed_s], "%", 0.3)
            yield Figure("  if each loss held up every rank", [100 * lost_s / run.elapsed_s], "%")


def observer(bench: Bench) -> Iterator[Figure]:
    """Its own CPU time and memory, beside threads that all want to run for 20 s."""
    small, cpus = build_small_ones(bench), len(os.sched_getaffinity(0))
    ways = {
        "automatic": ([], 0.3),
        "--perflow": (["--perflow"], 2),
        "--perflow=nopreload": (["--perflow=nopreload"], 2),
    }
    with cluster(bench) as site:
        for name, (options, at_most) in ways.items():
            for threads in (1, 16, 512):
                site.srun(
                    AUTOMATIC, *options, small, "threads", threads, 20 * min(1, cpus / threads)
                )
                run = _observed(site)
                what = f"{name}, {threads} threads"
                yield Figure(
                    f"{what}: of one core", [100 * run.cpu_s / run.elapsed_s], "%", at_most
                )
                yield Figure(
                    f"  memory, at {run.samples / run.elapsed_s:.0f} samples a second",
                    [run.memory_bytes / 1e6],
                    "MB",
                    30,
                )
