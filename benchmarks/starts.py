"""What it costs to start: a process, a thread, and the `perflow` command."""

import statistics
import subprocess
import sys
from collections.abc import Iterator

from bench import PERFLOW, Bench
from figures import Figure, ratios
from perflow.resources import runtime_library


def _added_ms(bench: Bench, program: str, count: int, pause_ms: int) -> list[float]:
    times = bench.numbers(None, program, "spawn", count, pause_ms, runtime_library())
    return [(ours - plain) / 1e6 for plain, ours in zip(times[::2], times[1::2], strict=True)]


def _added_to_thread_us(bench: Bench, program: str, spec: str | None, *words: str) -> float:
    return statistics.median(
        bench.numbers(spec, program, "threads", *words)[0]
        - bench.numbers(None, program, "threads")[0]
        for _ in range(9)
    )


def processes_and_threads(bench: Bench) -> Iterator[Figure]:
    program, rounds = bench.build("brief", "-pthread"), range(bench.rounds)
    cold = _added_ms(bench, program, bench.rounds, 2000)
    yield Figure("added to a process's start and exit, cold", cold, "ms")
    with subprocess.Popen([program, "hold"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as held:
        assert held.stdout
        held.stdout.readline()
        added = [statistics.median(_added_ms(bench, program, 200, 0)) for _ in rounds]
        yield Figure("  with perf events in use on the node", added, "ms", 1)
        for label, spec, words, at_most in (
            ("added to a thread's start and exit", "", [], 50),
            ("  with a counter", "task-clock", [], None),
            ("  by a perf event for each thread, without PerFlow", None, ["event"], None),
        ):
            added = [_added_to_thread_us(bench, program, spec, *words) for _ in rounds]
            yield Figure(label, added, "µs", at_most)


def memory(bench: Bench) -> Iterator[Figure]:
    program = bench.build("brief", "-pthread")
    for label, spec, seconds, depth in (
        ("few call paths, 2 s", "", 2, 4),
        ("table of paths full, 20 s at 10 kHz", "freq=10000", 20, 30),
    ):
        (plain,) = bench.numbers(None, program, "memory", 0.2, depth)
        (ours,) = bench.numbers(spec, program, "memory", seconds, depth)
        yield Figure(f"added resident memory, {label}", [(ours - plain) * 1024 / 1e6], "MB", 8)


def command(bench: Bench) -> Iterator[Figure]:
    commands = (PERFLOW, "--help"), (sys.executable, "-c", "import click")
    rounds = [[bench.cost(*each).wall_s for each in commands] for _ in range(5 * bench.rounds)]
    ours, floor = zip(*rounds, strict=True)
    yield Figure("perflow --help", [1000 * each for each in ours], "ms")
    yield Figure('  over python -c "import click"', ratios(ours, floor), "", 1.5)
