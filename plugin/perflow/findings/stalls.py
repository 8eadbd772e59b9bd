"""The cores stall, as the hardware's counters show."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.symbols.names import short_name
from perflow.text import percent

_LOW_IPC, _FAIR_IPC = 0.6, 1.0
# For each level of the cache: the misses in 1,000 instructions that are many, and the cycles that
# one costs.
_MISSES = {3: (5, 100), 2: (10, 50), 1: (50, 10)}
_LEVELS = {"l3tcm": 3, "l3ldm": 3, "llc-load-misses": 3, "l2dcm": 2, "l2tcm": 2, "l2ldm": 2}
_LEVELS |= {"l1dcm": 1, "l1ldm": 1, "l1-dcache-load-misses": 1}
# The level that the kernel counts as cache-misses, by a word of the CPU's model.
_GENERIC_LEVELS = {"Intel": 3, "AMD": 2, "aarch64": 1}
_MOST_STALLED = 0.9
# Only paths that compute are counted, since spinning has an IPC of its own.
_COUNTS = """SELECT run_id, frames[-1] AS function, event, sum(value)::DOUBLE AS value
    FROM (SELECT run_id, path_id, event, sum(value) AS value FROM path_events GROUP BY ALL)
    JOIN paths USING (run_id, path_id)
    WHERE category = 'compute' GROUP BY ALL"""
_CPUS = "SELECT cpu_model FROM hosts WHERE run_id = $run"
_MISSING = "SELECT event FROM counters WHERE run_id = $run GROUP BY event HAVING count(value) = 0"


@dataclass(frozen=True)
class _Count:
    function: str
    event: str
    value: float


@dataclass(frozen=True)
class _Verdict:
    compute_s: float


@dataclass(frozen=True)
class _Cpu:
    cpu_model: str | None


@dataclass(frozen=True)
class _Missing:
    event: str


def _generic_level(run: RunTables) -> int | None:
    """None where the CPUs are of an unknown make, or of several."""
    levels = {
        next((level for word, level in _GENERIC_LEVELS.items() if word in (model or "")), None)
        for model in (row.cpu_model for row in run.query(_Cpu, _CPUS))
    }
    return levels.pop() if len(levels) == 1 else None


def _advice(run: RunTables, generic_level: int | None, counted: set[str]) -> str:
    """It names only events that every CPU of the make has, and that this run did not lack."""
    lacking = {row.event for row in run.query(_Missing, _MISSING)}
    wanted = "l2dcm" if generic_level == 1 else "cache-misses", "branch-misses"
    events = [event for event in wanted if event not in lacking]
    if set(events) <= counted:
        return "Look for divisions, and for long chains of operations that each wait for the last."
    return f"Run with --perflow=cycles,instructions,{','.join(events)} to see why."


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
    counted, generic_level = set(totals), _generic_level(run)
    levels = _LEVELS | ({"cache-misses": generic_level} if generic_level else {})
    for event, level in sorted(levels.items(), key=lambda item: -item[1]):
        many, penalty = _MISSES[level]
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
                f"takes a miss of level {level} as {penalty} cycles.",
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
            _advice(run, generic_level, counted),
            function=name,
        )


RULES = (stalls,)
