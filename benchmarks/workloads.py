"""Whole programs at 1 kHz: plain, under PerFlow, and under its peers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import MPIRUN, PERFLOW, Bench, Cost, gperftools, perf_record
from figures import Figure, ratios

_HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


@dataclass(frozen=True)
class Workload:
    name: str
    ranks: int
    threads: int
    command: list[str]


def build_small_ones(bench: Bench) -> str:
    return bench.build("workloads", "-fopenmp", compiler="mpicc.openmpi")


def floor_library(bench: Bench) -> str:
    return bench.build("floor", "-shared", "-fPIC")


def write_hpcc_input(bench: Bench, order: int = 1000) -> None:
    """Debian's example, for two ranks and a matrix of this order."""
    text = re.sub(r"\d+( +Ps)", r"1\1", _HPCC_INPUT.read_text())
    (bench.folder / "hpccinf.txt").write_text(re.sub(r"\d+( +Ns)", rf"{order}\1", text))


def workloads(bench: Bench) -> list[Workload]:
    small = build_small_ones(bench)
    write_hpcc_input(bench)
    return [
        Workload("LAMMPS", 2, 1, bench.lammps("run 3000")),
        Workload("HPCC", 2, 1, ["hpcc"]),
        Workload("OpenMP", 1, 2, [small, "openmp"]),
        Workload("recursion", 1, 1, [small, "recursion"]),
        Workload("ping-pong", 2, 1, [small, "ping-pong"]),
    ]


def _round(bench: Bench, work: Workload) -> dict[str, Cost]:
    """Each has all of its tool: its start, its helper process, and the storing of its samples."""

    def cost(around: list[str], inside: list[str]) -> Cost:
        launcher = [*MPIRUN, work.ranks] if work.ranks > 1 else []
        variables = {
            "OMP_NUM_THREADS": str(work.threads),
            "PERFLOW_STORE": str(bench.folder / "whole"),
        }
        found = bench.cost(*around, *launcher, *inside, *work.command, variables=variables)
        (bench.folder / "perf.data").unlink(missing_ok=True)
        return found

    return {
        "plain": cost([], []),
        "PerFlow": cost([PERFLOW, "run", "--"], []),
        "perf": cost([*perf_record(1000), "--"], []),
        "gperftools": cost([], gperftools(1000)),
    }


def beside_peers(bench: Bench) -> Iterator[Figure]:
    for work in workloads(bench):
        rounds = [_round(bench, work) for _ in range(bench.rounds)]
        yield Figure(f"{work.name}: plain", [each["plain"].wall_s for each in rounds], "s")
        for measure, label in (("wall_s", "wall time"), ("cpu_s", "CPU time")):
            times = {tool: [getattr(each[tool], measure) for each in rounds] for tool in rounds[0]}
            plain = times.pop("plain")
            for tool, found in times.items():
                yield Figure(f"  {tool} / plain, {label}", ratios(found, plain), "")
            over_perf = ratios(times["PerFlow"], times["perf"])
            at_most = 1 if work.name == "LAMMPS" else None
            yield Figure(f"  PerFlow / perf, {label}", over_perf, "", at_most)
