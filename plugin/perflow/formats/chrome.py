"""Chrome's trace events, for Perfetto: each thread's timeline as nested slices.

The timeline knows which paths ran in each of its steps, and not their order within one. They are
laid out there by name, each as long as its CPU time.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from perflow.analysis.stacks import Function, Stacks, TimeSlice
from perflow.errors import PerFlowError

# More would be a file of gigabytes, which no viewer opens.
_MOST_MOMENTS = 1_000_000
# A thread that ran for this much of a step is drawn as never stopping: samples fall unevenly.
_BUSY = 0.8

Event = dict[str, Any]


def _spans(stacks: Stacks, moments: Iterable[TimeSlice]) -> Iterator[tuple[int, int, TimeSlice]]:
    """Each one's start and end, in microseconds."""
    for time_s, group in itertools.groupby(moments, lambda moment: moment.time_s):
        step = sorted(group, key=lambda each: [name for name, _ in stacks.paths[each.path_id]])
        total_s, width_s = sum(moment.cpu_s for moment in step), step[0].width_s
        scale = width_s / total_s if total_s >= _BUSY * width_s else 1
        ends = itertools.accumulate((moment.cpu_s * scale for moment in step), initial=time_s)
        for moment, (start_s, end_s) in zip(step, itertools.pairwise(ends), strict=True):
            yield round(start_s * 1e6), round(end_s * 1e6), moment


def _slices(stacks: Stacks, moments: Iterable[TimeSlice]) -> list[Event]:
    """Of one thread. A call that goes on in the next span is one slice."""
    slices: list[Event] = []
    running: list[tuple[Function, Event]] = []
    until_us = None
    for start_us, end_us, moment in _spans(stacks, moments):
        path = stacks.paths[moment.path_id]
        same = 0
        while start_us == until_us and same < len(path) and same < len(running):
            if running[same][0] != path[same]:
                break
            same += 1
        del running[same:]
        for name, module in path[same:]:
            event: Event = {"ph": "X", "name": name, "cat": module or "", "ts": start_us}
            running.append(((name, module), event | {"args": {"cpu_us": 0}}))
            slices.append(running[-1][1])
        for _, event in running:
            event["dur"] = end_us - event["ts"]
            event["args"]["cpu_us"] += round(moment.cpu_s * 1e6)
        until_us = end_us
    return slices


def _events(stacks: Stacks) -> Iterator[Event]:
    ranks: dict[int, int | None] = {}
    for (process, thread), moments in itertools.groupby(
        stacks.time_slices(), lambda moment: (moment.process_id, moment.thread)
    ):
        first = next(moments)
        ranks[process] = first.rank
        where = {"pid": process + 1, "tid": (process + 1) * 4096 + thread}
        yield where | {"ph": "M", "name": "thread_name", "args": {"name": f"thread {thread}"}}
        yield from (where | each for each in _slices(stacks, itertools.chain([first], moments)))
    for reading in stacks.memory():
        ranks[reading.process_id] = reading.rank
        event = {"ph": "C", "pid": reading.process_id + 1, "ts": round(reading.time_s * 1e6)}
        yield event | {"name": "resident", "args": {"bytes": reading.resident_bytes}}
    for process, rank in ranks.items():
        name = "outside the ranks" if rank is None else f"rank {rank}"
        yield {"ph": "M", "pid": process + 1, "name": "process_name", "args": {"name": name}}


def write_chrome(stacks: Stacks, file: BinaryIO) -> None:
    if not (moments := stacks.count_time_slices()):
        raise PerFlowError(f"run {stacks.run.run_id} has no timeline. Export it in another format.")
    if moments > _MOST_MOMENTS:
        raise PerFlowError(
            f"its timeline has {moments:,} pieces, and a viewer takes about {_MOST_MOMENTS:,}. "
            "Choose a part with --rank or --thread."
        )
    before = b'{"traceEvents":[\n'
    for event in _events(stacks):
        file.write(before + json.dumps(event, separators=(",", ":")).encode())
        before = b",\n"
    file.write(b"\n]}\n")
