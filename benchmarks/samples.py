"""What one sample costs the thread that it interrupts."""

import os
import re
from collections.abc import Iterator

from bench import Bench, gperftools, perf_record, said
from figures import Figure, ratios

_RATES = 100, 1000, 10_000
_HANDLER_US = {100: 6, 1000: 1.5}


def handler(bench: Bench) -> Iterator[Figure]:
    """The mean includes the slow paths: new rules, new pages, and the periodic review."""
    program = bench.build("handler")
    ways = [(f"{hz:,} Hz", f"freq={hz}", 3 * hz, _HANDLER_US.get(hz)) for hz in _RATES]
    for label, spec, count, at_most in (
        *ways,
        ("1,000 Hz with a counter", "task-clock", 3000, None),
    ):
        found = [bench.numbers(spec, program, count) for _ in range(bench.rounds)]
        means, medians = ([each[i] / 1000 for each in found] for i in range(2))
        yield Figure(f"{label}, over an empty handler: mean", means, "µs", at_most)
        yield Figure(f"{label}, over an empty handler: median", medians, "µs")
        warm = [bench.numbers(spec, program, count // 3, "warm") for _ in range(bench.rounds)]
        yield Figure("  the same with warm caches", [each[1] / 1000 for each in warm], "µs")


def _own_us(bench: Bench, program: str, depth: int, hz: int) -> dict[str, float]:
    output = bench.cost(program, depth, "signal", variables=bench.environment(f"freq={hz}")).output
    (lost,), (floor,), (rate,) = (said(name, output) for name in ("share", "floor", "signals"))
    return {"PerFlow": 1e6 * lost / rate, "an empty handler": 1e6 * floor / rate}


def _perf_us(bench: Bench, program: str, depth: int, hz: int) -> dict[str, float]:
    pipes = [bench.empty(name) / "fifo" for name in ("control", "answer")]
    for pipe in pipes:
        os.mkfifo(pipe)
    control = "--delay=-1", f"--control=fifo:{pipes[0]},{pipes[1]}"
    output = bench.cost(*perf_record(hz), *control, "--", program, depth, *pipes).output
    (lost,), (on_s,), (parent_s,) = (said(name, output) for name in ("share", "on_s", "parent_s"))
    count = int(re.findall(r"\((\d+) samples\)", output)[0])
    (bench.folder / "perf.data").unlink()
    own = 1e6 * lost * on_s / count
    return {"perf, in the thread": own, "perf, with its recorder": own + 1e6 * parent_s / count}


def _gperftools_us(bench: Bench, program: str, depth: int, hz: int) -> dict[str, float]:
    output = bench.cost(*gperftools(hz), program, depth, "itimer").output
    (lost,), (on_s,) = (said(name, output) for name in ("share", "on_s"))
    count = int(re.findall(r"interrupts/evictions/bytes = (\d+)", output)[0])
    return {"gperftools": 1e6 * lost * on_s / count, "rate": count / on_s}


def whole_cost(bench: Bench) -> Iterator[Figure]:
    """With the interrupt and the signal's delivery."""
    program = bench.build("gaps")
    for depth, hz in (*((30, hz) for hz in _RATES), (200, 1000)):
        rounds = [
            _own_us(bench, program, depth, hz)
            | _perf_us(bench, program, depth, hz)
            | _gperftools_us(bench, program, depth, hz)
            for _ in range(bench.rounds)
        ]
        costs = {name: [each[name] for each in rounds] for name in rounds[0]}
        label, rates = f"{hz:,} Hz, {depth} frames", costs.pop("rate")
        for name, found in costs.items():
            yield Figure(f"{label}: {name}", found, "µs")
        yield Figure("  the rate that gperftools reached", rates, "Hz")
        for peer in ("perf, with its recorder", "gperftools"):
            yield Figure(f"  PerFlow / {peer}", ratios(costs["PerFlow"], costs[peer]), "", 1)
