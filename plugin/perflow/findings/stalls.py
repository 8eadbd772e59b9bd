"""The cores stall, as the hardware's counters show."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.symbols.names import short_name
from perflow.text import percent

_LOW_IPC, _FAIR_IPC = 0.6, 1.0
# Each event: the misses in 1,000 instructions that are many, and the cycles that one costs.
_MISSES = {"llc-load-misses": (5, 100), "cache-misses": (10, 50), "l1dcm": (50, 10)}
_MOST_STALLED = 0.9
# Only paths that compute are counted, since spinning has an IPC of its own.
_COUNTS = """SELECT run_id, frames[-1] AS function, event, sum(value)::DOUBLE AS value
    FROM (SELECT run_id, path_id, event, sum(value) AS value FROM path_events GROUP BY ALL)
    JOIN paths USING (run_id, path_id)
    WHERE category = 'compute' GROUP BY ALL"""


@dataclass(frozen=True)
class _Count:
    function: str
    event: str
    value: float


@dataclass(frozen=True)
class _Verdict:
    compute_s: float


@rule("cache_misses", "low_ipc")
def stalls(run: RunTables) -> Iterator[Finding]:
    functions: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    totals: dict[str, float] = defaultdict(float)
    for row in run.rows(_Count, _COUNTS):
        functions[row.function][row.event] = row.value
        totals[row.event] += row.value
    cycles, instructions = totals["cycles"], totals["instructions"]
    if not cycles or not instructions or instructions / cycles >= _FAIR_IPC:
        return
    ipc = instructions / cycles
    compute_s = run.rows(_Verdict, "verdicts")[0].compute_s
    for event, (many, penalty) in _MISSES.items():
        rate = 1000 * totals[event] / instructions
        cost_s = compute_s * min(_MOST_STALLED, totals[event] * penalty / cycles)
        if rate >= many and run.is_notable(cost_s):
            name = max(functions, key=lambda name: functions[name][event])
            yield Finding(
                "cache_misses",
                cost_s,
                f"Many cache misses, {percent(functions[name][event], totals[event])} of them in "
                f"{short_name(name)}.",
                f"{event} is {rate:.0f} in 1,000 instructions, and IPC is {ipc:.2f}. The cost "
                f"takes a miss as {penalty} cycles.",
                "Walk its data in the order that it is stored, or in blocks that fit the cache.",
                function=name,
            )
            return
    cost_s = compute_s * (1 - ipc / _FAIR_IPC)
    if ipc < _LOW_IPC and run.is_notable(cost_s):
        name = max(functions, key=lambda n: functions[n]["cycles"] - functions[n]["instructions"])
        yield Finding(
            "low_ipc",
            cost_s,
            f"The cores stall: {ipc:.2f} instructions a cycle, with the most lost in "
            f"{short_name(name)}.",
            f"The cost is the compute time that an IPC of {_FAIR_IPC:g} would save.",
            "Run with --perflow=cycles,instructions,llc-load-misses,branch-misses to see why.",
            function=name,
        )


RULES = (stalls,)
