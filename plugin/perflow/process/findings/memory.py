"""Memory: too little of it, or too slow."""

from collections import defaultdict
from collections.abc import Iterator

from perflow.process.facts import peak_memory
from perflow.process.findings.picture import Finding, Picture
from perflow.symbols.names import short_name
from perflow.text import percent, seconds, size

_NEAR_LIMIT = 0.9
_LOW_IPC, _FAIR_IPC = 0.6, 1.0
# Each event: the misses in 1,000 instructions that are many, and the cycles that one costs.
_MISSES = {"llc-load-misses": (5, 100), "cache-misses": (10, 50), "l1dcm": (50, 10)}
_MOST_STALLED = 0.9


def near_limit(picture: Picture) -> Iterator[Finding]:
    run = picture.run
    limit = run["mem_limit_bytes"]
    by_host = defaultdict(list)
    for process in picture.processes:
        by_host[process["host"]].append(process)
    # A cgroup's peak includes cached files, and resident sizes count shared pages many times.
    peaks = {
        host: min(peak_memory(processes) or 0, picture.hosts[host]["peak_memory_bytes"] or 0)
        for host, processes in by_host.items()
    }
    host = max(peaks, key=lambda host: peaks[host])
    was_killed = run.get("state") == "OUT_OF_MEMORY"
    if not limit or not (was_killed or peaks[host] >= _NEAR_LIMIT * limit):
        return
    ranks = [row for row in picture.tables["ranks"] if row["host"] == host and row["max_rss_bytes"]]
    largest = sorted(ranks, key=lambda row: row["max_rss_bytes"])[-1:]
    growing = [row for row in by_host[host] if row.get("grown_bytes") and row["rank"] is not None]
    grew = "".join(
        f" Rank {row['rank']} grew by {size(row['grown_bytes'])}, "
        f"from {seconds(row['grown_from_s'])} on."
        for row in sorted(growing, key=lambda row: row["grown_bytes"])[-1:]
    )
    yield Finding(
        "memory",
        run["elapsed_s"] if was_killed else 0.0,
        "The job was killed for using too much memory."
        if was_killed
        else f"Memory reached {percent(peaks[host], limit)} of the limit on {host}.",
        f"{host} held {size(peaks[host])} of {size(limit)}."
        + "".join(f" Rank {row['rank']} had {size(row['max_rss_bytes'])}." for row in largest)
        + grew,
        "Raise --mem, or put fewer ranks on each node. --perflow=heap says what holds it.",
        [row["rank"] for row in largest],
    )


def stalls(picture: Picture) -> Iterator[Finding]:
    """Only paths that compute are counted: spinning has an IPC of its own."""
    functions = picture.compute_events
    totals: dict[str, float] = defaultdict(float)
    for events in functions.values():
        for event, value in events.items():
            totals[event] += value
    cycles, instructions = totals["cycles"], totals["instructions"]
    if not cycles or not instructions or instructions / cycles >= _FAIR_IPC:
        return
    ipc = instructions / cycles
    compute_s = picture.verdict["compute_s"]
    for event, (many, penalty) in _MISSES.items():
        rate = 1000 * totals[event] / instructions
        cost_s = compute_s * min(_MOST_STALLED, totals[event] * penalty / cycles)
        if rate >= many and picture.is_notable(cost_s):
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
    if ipc < _LOW_IPC and picture.is_notable(cost_s):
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
