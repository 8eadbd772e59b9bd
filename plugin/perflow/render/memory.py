"""A run's memory: its heap, its accesses, and what Valgrind found."""

import os
from collections.abc import Callable

from perflow.analysis.memory import Accessed, Error, Holder, Memory, Site, Summary
from perflow.render.table import Table
from perflow.render.terminal import heading, say, show
from perflow.symbols.names import short_name
from perflow.text import bar, count, list_ranks, percent, plural, seconds, signed_size, size

_CALLERS = 2
_ROWS_OF_TIME = 12
_MOST_SNAPSHOTS = 20
_OWNERS = {
    "program": "the program",
    "mpi": "the MPI library",
    "runtime": "libc, the loader and OpenMP",
}
# Less is any program's start.
_NOTABLE_GROWTH = 0.2


def _size(value: float | None) -> str:
    return "" if value is None else size(value)


def where(site: Site | Holder | Error) -> str:
    """Its own function and line, and who called that."""
    place = f" ({os.path.basename(site.file)}:{site.line})" if site.file and site.line else ""
    last = max((i for i, name in enumerate(site.frames) if name == site.function), default=0)
    callers = site.frames[:last][::-1][:_CALLERS] if site.function != "main" else []
    callers = callers[: callers.index("main") + 1] if "main" in callers else callers
    marks = ([f"[{site.kind}]"] if site.kind == "mmap" else []) + (
        [f"[{site.owner}]"] if site.owner != "program" else []
    )
    return " ".join(
        [" ← ".join([short_name(site.function) + place, *map(short_name, callers)]), *marks]
    )


def growth_sentence(summary: Summary) -> str | None:
    if not summary.grown_bytes or summary.grown_bytes < _NOTABLE_GROWTH * (
        summary.resident_bytes or 0
    ):
        return None
    since = seconds(summary.grown_from_s)
    return f"Rank {summary.grown_rank} grew by {size(summary.grown_bytes)}, from {since} on."


def sentences_of(memory: Memory) -> list[str]:
    summary, run, said = memory.summary, memory.run, []
    if summary.resident_bytes:
        mapped = (
            f", and up to {size(summary.virtual_bytes)} virtual" if summary.virtual_bytes else ""
        )
        said.append(
            f"Resident: {size(summary.resident_bytes)} at most, "
            f"in rank {summary.resident_rank}{mapped}."
        )
    said += filter(None, [growth_sentence(summary)])
    if summary.heap_bytes is not None:
        when = "" if summary.heap_at_s is None else f", at {seconds(summary.heap_at_s)}"
        said.append(
            f"Heap in use: {size(summary.heap_bytes)} at most, in rank {summary.heap_rank}{when}."
        )
    if summary.heap_bytes is not None and summary.resident_bytes:
        said.append(
            "Resident size also has code, stacks and what the allocator keeps, and lacks heap "
            "that is never touched."
        )
    if summary.heap_mode == "sampled":
        said.append(
            "Blocks of under 64 KiB are sampled, so their figures are estimates. "
            "heap=exact counts each."
        )
    if summary.has_unended:
        said.append("It did not exit by itself, so what it never freed is what it held at its end.")
    if summary.access_kind == "page_fault":
        said.append(
            "This node cannot sample loads, so page faults were sampled: first touches, "
            "with no latency."
        )
    if summary.lost_accesses:
        said.append(
            f"{plural(summary.lost_accesses, 'access sample')} found no room, and are missing."
        )
    if run.kind == "valgrind":
        is_clean = run.spec == "memcheck" and not any(e.owner == "program" for e in memory.errors)
        said += ["Memcheck found nothing in the program."] if is_clean else []
        if noise := [error for error in memory.errors if error.owner != "program"]:
            said.append(
                f"{plural(len(noise), 'report')} inside MPI and the runtimes are set apart. "
                "--format json has them."
            )
    elif run.kind != "import" or run.samples:
        said += (
            ["--perflow=heap says who holds the heap, and what leaks."]
            if not summary.heap_mode
            else []
        )
        said += (
            ["--perflow=mem says which variables and lines wait for memory."]
            if not summary.access_kind
            else []
        )
    return said


def timeline_table(memory: Memory) -> Table:
    most = max((max(point.most, point.heap or 0) for point in memory.timeline), default=0)
    rows = [
        [seconds(point.time_s), size(point.most), _size(point.heap), bar(point.most, most)]
        for point in memory.timeline
    ]
    columns = ["Time", "Resident", "Heap" if memory.summary.heap_mode else "", ""]
    return Table("The largest rank over time", columns, rows, range(3))


def _massif_table(memory: Memory) -> Table:
    points = memory.massif
    stride, most = (
        max(1, len(points) // _ROWS_OF_TIME),
        max((p.heap_bytes for p in points), default=0),
    )
    rows = [
        [
            f"{p.time:,} {p.time_unit}",
            size(p.heap_bytes),
            bar(p.heap_bytes, most) + (" peak" if p.is_peak else ""),
        ]
        for place, p in enumerate(points)
        if p.is_peak or place % stride == 0 or p is points[-1]
    ]
    title = f"Massif's timeline of rank {points[0].rank}" if points else ""
    return Table(title, ["Time", "Heap", ""], rows, range(2))


def _site_table(title: str, sites: list[Site], columns: dict[str, Callable[[Site], str]]) -> Table:
    used = {name: cell for name, cell in columns.items() if any(map(cell, sites))}
    rows = [
        [*(cell(site) for cell in used.values()), str(site.ranks), where(site)] for site in sites
    ]
    return Table(
        title, [*used, "Ranks", "Allocated in"], rows, range(len(used) + 1), [len(used) + 1]
    )


def _heap_tables(memory: Memory) -> list[Table]:
    whole = sum(owner.peak_bytes or 0 for owner in memory.owners)
    owners = [
        [
            _size(o.peak_bytes),
            _size(o.leaked_bytes),
            _size(o.allocated_bytes),
            _OWNERS.get(o.owner, o.owner),
        ]
        for o in memory.owners
    ]
    snapshots = [
        [str(s.snapshot), seconds(s.time_s), size(s.bytes), str(s.ranks), s.name]
        for s in memory.snapshots[-_MOST_SNAPSHOTS:]
    ]
    peak: dict[str, Callable[[Site], str]] = {
        "Held": lambda s: _size(s.peak_bytes),
        "Share": lambda s: percent(s.peak_bytes or 0, whole),
        "Read": lambda s: _size(s.bytes_read),
        "Written": lambda s: _size(s.bytes_written),
    }
    return [
        Table(
            "The heap, summed over ranks",
            ["At the peak", "Never freed", "Allocated", "By"],
            owners,
            range(3),
        ),
        _site_table("Who held it at each process's peak", memory.at_peak, peak),
        _site_table(
            "Never freed by the program",
            memory.never_freed,
            {
                "Bytes": lambda s: _size(s.leaked_bytes),
                "Blocks": lambda s: count(s.leaked_blocks or 0),
            },
        ),
        _site_table(
            "What keeps growing",
            memory.growing,
            {
                "A second": lambda s: _size(s.growth_bytes_per_s),
                "At the end": lambda s: _size(s.leaked_bytes),
            },
        ),
        _site_table(
            "Short-lived blocks",
            memory.churn,
            {
                "Brief": lambda s: count(s.brief_allocations or 0),
                "Mean size": lambda s: size((s.allocated_bytes or 0) / max(1, s.allocations or 0)),
            },
        ),
        Table(
            "Snapshots, which --snapshot shows",
            ["Number", "Time", "Heap", "Ranks", "Name"],
            snapshots,
            range(4),
        ),
    ]


def _access_table(title: str, name: str, found: list[Accessed]) -> Table:
    if not any(each.latency for each in found):
        rows = [
            [
                percent(a.share, 1),
                count(a.accesses),
                short_name(a.name) if "::" in a.name else a.name,
            ]
            for a in found
        ]
        return Table(title, ["Share", "Faults", name], rows, range(2), [2])
    rows = [
        [
            *(percent(a.share, 1), f"{a.latency or 0:,}", f"{a.samples:,}"),
            *(f"{(a.latency or 0) / a.samples:.0f}", a.level or "", a.name),
        ]
        for a in found
    ]
    return Table(title, ["Share", "Cycles", "Samples", "Mean", "Mostly", name], rows, range(4), [5])


def _valgrind_tables(memory: Memory, top: int) -> list[Table]:
    own = [error for error in memory.errors if error.owner == "program"]
    errors = [
        [f"{e.count:,}", list_ranks(e.ranks), e.message, where(e)]
        for e in own
        if e.leaked_bytes is None
    ]
    leaks = [
        [
            size(e.leaked_bytes),
            f"{e.leaked_blocks or 0:,}",
            list_ranks(e.ranks),
            e.message,
            where(e),
        ]
        for e in own
        if e.leaked_bytes is not None
    ]
    costs = [
        [
            count(c.self_value),
            percent(c.share, 1),
            count(c.total_value),
            f"{c.calls:,}",
            short_name(c.function),
            c.module,
        ]
        for c in memory.costs
    ]
    event = memory.costs[0].event if costs else ""
    return [
        Table(
            f"Errors, at {plural(len(errors), 'place')}",
            ["Count", "Ranks", "What", "Where"],
            errors[:top],
            [0],
            [3],
        ),
        Table(
            f"Leaks, from {plural(len(leaks), 'place')}",
            ["Bytes", "Blocks", "Ranks", "How", "Allocated in"],
            leaks[:top],
            [0, 1],
            [4],
        ),
        Table(
            f"Callgrind's {event}",
            ["Self", "Self %", "Total", "Calls", "Function", "Module"],
            costs,
            range(4),
            [4, 5],
        ),
    ]


def memory_tables(memory: Memory, top: int) -> list[Table]:
    tables = [_massif_table(memory), *_heap_tables(memory)]
    tables += [_access_table("Accesses by variable", "Variable", memory.variables)]
    tables += [
        _access_table("Accesses by line", "Line", memory.lines),
        *_valgrind_tables(memory, top),
    ]
    return [table for table in tables if table.rows]


def print_memory(memory: Memory, top: int) -> None:
    for sentence in sentences_of(memory):
        say(sentence, indent=2)
    for table in (timeline_table(memory), *memory_tables(memory, top)):
        show(table)


def print_holders(names: tuple[str, ...], found: list[Holder]) -> None:
    if len(names) == 1:
        rows = [[size(each.bytes), where(each)] for each in found]
        show(
            Table(
                f"The heap at {names[0]}, summed over ranks",
                ["Held", "Allocated in"],
                rows,
                [0],
                [1],
            )
        )
    else:
        rows = [
            [signed_size(h.bytes - h.before_bytes), size(h.before_bytes), size(h.bytes), where(h)]
            for h in found
        ]
        title = f"From {names[0]} to {names[1]}, summed over ranks"
        show(Table(title, ["Change", "Before", "After", "Allocated in"], rows, range(3), [3]))
    if not found:
        heading("Nothing was held." if len(names) == 1 else "Nothing changed.")
