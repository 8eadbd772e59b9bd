"""Whole programs at 1 kHz: plain, under PerFlow, and under its peers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import MPIRUN, Bench, Cost, gperftools, perf_record
from figures import Figure, ratios

HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


@dataclass(frozen=True)
class Workload:
    name: str
    ranks: int
    threads: int
    command: list[str]


def build_small_ones(bench: Bench) -> str:
    return bench.build("workloads", "-fopenmp", compiler="mpicc.openmpi")


def workloads(bench: Bench) -> list[Workload]:
    small = build_small_ones(bench)
    (bench.folder / "hpccinf.txt").write_text(re.sub(r"\d+( +Ps)", r"1\1", HPCC_INPUT.read_text()))
    return [
        Workload("LAMMPS", 2, 1, bench.lammps("run 3000")),
        Workload("HPCC", 2, 1, ["hpcc"]),
        Workload("OpenMP", 1, 2, [small, "openmp"]),
        Workload("recursion", 1, 1, [small, "recursion"]),
        Workload("ping-pong", 2, 1, [small, "ping-pong"]),
    ]


def _round(bench: Bench, work: Workload) -> dict[str, Cost]:
    def cost(spec: str | None, around: list[str], inside: list[str]) -> Cost:
        launcher = [*MPIRUN, work.ranks] if work.ranks > 1 else []
        variables = bench.environment(spec) | {"OMP_NUM_THREADS": str(work.threads)}
        found = bench.cost(*around, *launcher, *inside, *work.command, variables=variables)
        (bench.folder / "perf.data").unlink(missing_ok=True)
        return found

    return {
        "plain": cost(None, [], []),
        "PerFlow": cost("", [], []),
        "perf": cost(None, [*perf_record(1000), "--"], []),
        "gperftools": cost(None, [], gperftools(1000)),
    }


def beside_peers(bench: Bench) -> Iterator[Figure]:
    for work in workloads(bench):
        rounds = [_round(bench, work) for _ in range(bench.rounds)]
        walls = {tool: [each[tool].wall_s for each in rounds] for tool in rounds[0]}
        yield Figure(f"{work.name}: plain", plain := walls.pop("plain"), "s")
        for tool, found in walls.items():
            yield Figure(f"  {tool} / plain, wall time", ratios(found, plain), "")
        ours, theirs = ([each[tool].cpu_s for each in rounds] for tool in ("PerFlow", "perf"))
        yield Figure("  PerFlow / perf, CPU time", ratios(ours, theirs), "")
        at_most = 1 if work.name == "LAMMPS" else None
        yield Figure(
            "  PerFlow / perf, wall time", ratios(walls["PerFlow"], walls["perf"]), "", at_most
        )
