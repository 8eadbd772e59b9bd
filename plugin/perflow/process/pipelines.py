"""Finds a run's pipelines, by the pipes between its processes, and the slowest stage of each."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.model.peak_memory import peak_of_lives
from perflow.process.main_process import cpu_seconds, wanted_seconds
from perflow.store.schema import Row

_Pipe = tuple[str, int | None]  # its node and inode

# A stage holds the others up if it is busy for this part of the time, and they for less than this
# part of its time. It is idle while a stage before it reads its first batch.
_BUSY, _OTHERS_BUSY = 0.6, 0.7
# A pipe holds 64 KiB. A writer that has passed several times that to a busy reader has waited.
_MANY_BYTES = 256 << 10
# A reader that works for less, as `tee` does behind a solver, has nothing to wait for.
_WORKS = 0.03
# A thread that is busy for less of its life is a helper.
_HELPER = 0.05


@dataclass(eq=False)
class _Stage:
    """The processes that have the same two pipes."""

    input: _Pipe
    output: _Pipe
    processes: list[Row]
    busy_s: float = 0


def _busy_s(processes: list[Row], threads: list[Row]) -> float:
    """On a CPU or waiting for one: its busiest thread, or the mean of those that work together."""
    workers = [
        thread
        for thread in threads
        if wanted_seconds(thread) >= _HELPER * (thread["ended_ns"] - thread["started_ns"]) / 1e9
    ]
    together = peak_of_lives((each["started_ns"], each["ended_ns"], 1) for each in workers) or 1
    total_s = sum(map(cpu_seconds, processes)) + sum(t["waiting_for_cpu_s"] or 0 for t in threads)
    total_s += sum((p["brief_user_s"] or 0) + (p["brief_system_s"] or 0) for p in processes)
    return max([total_s / together, *map(wanted_seconds, threads)])


def _chains(processes: list[Row]) -> Iterator[list[_Stage]]:
    """A pipe joins two stages only if both of its ends are in the run, which srun's are not."""
    groups = defaultdict(list)
    for row in processes:
        if row["ending"] != "exec" and row["input_pipe"] != row["output_pipe"]:
            groups[(row["host"], row["input_pipe"]), (row["host"], row["output_pipe"])].append(row)
    stages = [_Stage(*pipes, rows) for pipes, rows in groups.items()]
    stages.sort(key=lambda stage: sum(map(cpu_seconds, stage.processes)))
    # Where several share one end of a pipe, the busiest stands for them.
    readers = {stage.input: stage for stage in stages if stage.input[1]}
    writers = {stage.output: stage for stage in stages if stage.output[1]}
    for first in (stage for stage in writers.values() if stage.input not in writers):
        chain = [first]
        while (reader := readers.pop(chain[-1].output, None)) and reader is not first:
            chain.append(reader)
        if chain[1:]:
            yield chain


def _slowest(chain: list[_Stage], wall_s: float) -> _Stage | None:
    slowest, second, *_ = sorted(chain, key=lambda stage: -stage.busy_s)
    if slowest.busy_s < _BUSY * wall_s or second.busy_s > _OTHERS_BUSY * slowest.busy_s:
        return None
    place = chain.index(slowest)
    fed = sum(row["bytes_written"] or 0 for row in chain[place - 1].processes) if place else 0
    return slowest if fed >= _MANY_BYTES or second.busy_s >= _WORKS * wall_s else None


def stage_rows(processes: list[Row], threads: dict[int, list[Row]]) -> Iterator[Row]:
    """Also gives each process in a pipeline its number. `threads` is by process id."""
    for number, chain in enumerate(_chains(processes)):
        members = [row for stage in chain for row in stage.processes]
        started_ns = min(row["started_ns"] for row in members)
        wall_s = (max(row["ended_ns"] for row in members) - started_ns) / 1e9
        for stage in chain:
            own = [thread for row in stage.processes for thread in threads[row["process_id"]]]
            stage.busy_s = min(wall_s, _busy_s(stage.processes, own))
        for row in members:
            row["pipeline"] = number
        slowest = _slowest(chain, wall_s)
        for place, stage in enumerate(chain):
            busiest = max(stage.processes, key=cpu_seconds)
            row = {"pipeline": number, "stage": place, "is_slowest": stage is slowest}
            row |= {"wall_s": wall_s, "busy_s": stage.busy_s}
            yield row | {key: busiest[key] for key in ("rank", "program")}
