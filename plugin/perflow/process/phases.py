"""Divides a script's time into phases, by which of its programs were running."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from perflow.process.main_process import cpu_seconds
from perflow.process.thread_overlap import Floats
from perflow.store.schema import Row

# A parent that is on a CPU for less of its life only waits for its children, as a shell does.
_WORKS = 0.05
# A phase is kept from this part of the run.
_NOTABLE = 0.01


def _edges(processes: list[Row], start_ns: int) -> list[tuple[float, int, str]]:
    """When each process started (1) and ended (-1), with its program."""
    parents = {row["parent_id"] for row in processes}
    edges = []
    for row in processes:
        if not row["started_ns"] or not row["ended_ns"] or row["role"]:
            continue
        first_s, last_s = ((row[key] - start_ns) / 1e9 for key in ("started_ns", "ended_ns"))
        has_children = row["process_id"] in parents or row["brief_user_s"] or row["brief_system_s"]
        if not has_children or cpu_seconds(row) >= _WORKS * (last_s - first_s):
            edges += [(first_s, 1, row["program"]), (max(first_s, last_s), -1, row["program"])]
    return sorted(edges)


def _cpu_until(times: Floats, usage: list[Floats]) -> Floats:
    """`usage` has each node's starts, lengths and CPU seconds."""
    total = np.zeros(len(times))
    for starts, lengths, cpu_s in usage:
        total += np.interp(times, np.r_[starts[:1], starts + lengths], np.r_[0, np.cumsum(cpu_s)])
    return total


def phase_rows(
    processes: list[Row], span_ns: tuple[int, int], usage: list[Floats]
) -> Iterator[Row]:
    """A set of programs that comes back, as in a loop, is one phase. One program alone has none."""
    edges = _edges(processes, span_ns[0])
    if not usage or len({program for _, _, program in edges}) < 2:
        return
    elapsed_s = (span_ns[1] - span_ns[0]) / 1e9
    times = np.array([0, *(time_s for time_s, _, _ in edges), elapsed_s])
    stretches = zip(times.tolist(), np.diff(times), np.diff(_cpu_until(times, usage)), strict=False)
    running: Counter[str] = Counter()
    phases: dict[frozenset[str], Row] = defaultdict(lambda: {"wall_s": 0.0, "cpu_s": 0.0})
    for (time_s, wall_s, cpu_s), (_, change, program) in zip(
        stretches, [*edges, (0, 0, "")], strict=True
    ):
        phase = phases[frozenset(running)]
        phase |= {"wall_s": phase["wall_s"] + wall_s, "cpu_s": phase["cpu_s"] + cpu_s}
        phase.setdefault("time_s", time_s)
        running[program] += change
        if not running[program]:
            del running[program]
    for programs, phase in phases.items():
        if phase["wall_s"] >= _NOTABLE * elapsed_s:
            yield phase | {"programs": sorted(programs)}
