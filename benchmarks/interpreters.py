"""What reading Python's frames costs, and how the results compare, beside py-spy and Austin."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import perflow
from bench import PERFLOW, Bench, said
from figures import HERE, Figure, ratios

_PEERS = HERE.parent / ".cache/peers/bin"  # scripts/bench installs them
_SCRIPT = HERE / "script_workloads.py"
_DEPTHS = 5, 85
_SHARES = {
    ("rows", 200_000): ("by_rows", "by_columns"),
    ("pool", 120): ("count_up", "sort_texts"),
    ("train", 400): ("forward", "backward", "update"),
}


def _profiled(bench: Bench, spec: str, query: str, *command: object) -> list[Any]:
    bench.perflow(store := bench.empty("store"), "run", "-e", spec, "--", *command)
    with perflow.connect(store) as connection:
        return connection.sql(query).fetchall()


def frames(bench: Bench) -> Iterator[Figure]:
    """The handler's mean time under 85 functions, less that under 5, at 1 kHz."""
    query = "SELECT 1e9 * handler_s / samples FROM processes"
    installed = sorted(HERE.parent.glob(".cache/interpreters/python-*/bin/python"))
    for python in (Path("/usr/bin/python3"), *installed):
        costs = []
        for _ in range(bench.rounds):
            few, many = (
                _profiled(bench, "", query, python, _SCRIPT, "deep", depth)[0][0]
                for depth in _DEPTHS
            )
            costs.append((many - few) / (_DEPTHS[1] - _DEPTHS[0]))
        name = python.parents[1].name if python in installed else "the system's Python"
        yield Figure(f"a frame of {name}", costs, "ns", 150)


def slowdown(bench: Bench) -> Iterator[Figure]:
    """A job's CPUs are all that a profiler has too. With one to spare, Austin runs there."""
    work = _PEERS / "python", _SCRIPT, "rows", 100_000
    cpus = sorted(os.sched_getaffinity(0))
    for hz, allowed in ((100, cpus[:1]), (1000, cpus[:1]), (1000, cpus[:2])):
        tools: dict[str, list[object]] = {
            "plain": [],
            "PerFlow": [PERFLOW, "run", "-e", f"freq={hz}", "--"],
            "py-spy --native": [
                _PEERS / "py-spy",
                "record",
                "-n",
                f"-r{hz}",
                "-o",
                "spy.svg",
                "--",
            ],
            "Austin": [_PEERS / "austin", f"-i{10**6 // hz}", "-o", "austin.txt"],
        }
        times: dict[str, list[float]] = {name: [] for name in tools}
        for _ in range(bench.rounds):
            for name, tool in tools.items():
                # py-spy may fail as its program ends.
                confined = "sh", "-c", 'taskset -c "$@"; true', "-", ",".join(map(str, allowed))
                store = {"PERFLOW_STORE": str(bench.empty("store"))}
                times[name] += said(
                    "seconds", bench.cost(*confined, *tool, *work, variables=store).output
                )
        for name in list(tools)[1:]:
            label = f"{hz:,} Hz, {len(allowed)} CPU: {name} / plain"
            yield Figure(label, ratios(times[name], times["plain"]), "")
        for peer in ("py-spy --native", "Austin"):
            yield Figure(f"  PerFlow / {peer}", ratios(times["PerFlow"], times[peer]), "", 1)


def _py_spy_s(bench: Bench, *command: object) -> Counter[str]:
    spy = _PEERS / "py-spy", "record", "--subprocesses", "--format=raw", "-o", "spy.txt", "--"
    bench.cost("sh", "-c", '"$@"; true', "-", *spy, *command)
    found: Counter[str] = Counter()
    for line in (bench.folder / "spy.txt").read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        found.update(
            dict.fromkeys((frame.partition(" (")[0] for frame in stack.split(";")), int(count))
        )
    return found


def shares(bench: Bench) -> Iterator[Figure]:
    """The most by which a function's share, among those named above, differs from py-spy's."""
    query = "SELECT unnest(list_distinct(frames)), wall_s FROM wall_stacks WHERE state != 'blocked'"
    for workload, names in _SHARES.items():
        command = _PEERS / "python", _SCRIPT, *workload
        differences: dict[str, list[float]] = {"preload": [], "nopreload": []}
        for _ in range(bench.rounds):
            theirs = _py_spy_s(bench, *command)
            for spec, found in differences.items():
                ours = dict(
                    _profiled(
                        bench, spec, f"SELECT f, sum(s) FROM ({query}) t(f, s) GROUP BY f", *command
                    )
                )
                own, peer = ([each.get(name, 0) for name in names] for each in (ours, theirs))
                found.append(
                    100
                    * max(abs(a / sum(own) - b / sum(peer)) for a, b in zip(own, peer, strict=True))
                )
        for spec, found in differences.items():
            yield Figure(f"{workload[0]}, {spec}: points from py-spy", found, "", 5)
