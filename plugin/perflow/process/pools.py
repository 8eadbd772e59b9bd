"""Finds a rank's pools: processes of one program and one parent that work side by side."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.model.peak_memory import peak_of_lives
from perflow.process.main_process import cpu_seconds, wanted_seconds
from perflow.store.schema import Row

# A process with less than this part of the busiest one's time, or than these seconds, is a helper.
_HELPER, _HELPER_S = 0.02, 0.05
# The busiest worker wants a CPU for this part of its life. Otherwise the pool waits for work.
_BUSY = 0.5
# And the pool has this part of its rank's CPU time.
_NOTABLE = 0.1


@dataclass(frozen=True)
class Pool:
    rank: int
    workers: list[Row]
    together: int  # the most workers that were alive at a time
    cpus: int | None  # that they might run on


def _parent_pid(row: Row, processes: list[Row]) -> int | None:
    """Past the process's own earlier images."""
    pid = row["pid"]
    while (
        row["pid"] == pid and row["parent_id"] is not None and row["parent_id"] < row["process_id"]
    ):
        row = processes[row["parent_id"]]
    return None if row["pid"] == pid else int(row["pid"])


def _is_busy(process: Row, threads: list[Row]) -> bool:
    life_s = (process["ended_ns"] - process["started_ns"]) / 1e9
    return bool(sum(map(wanted_seconds, threads)) >= _BUSY * life_s)


def find_pools(processes: list[Row], threads: dict[int, list[Row]]) -> Iterator[Pool]:
    """`threads` is by process id."""
    siblings = defaultdict(list)
    rank_s: dict[int | None, float] = defaultdict(float)
    for row in processes:
        rank_s[row["rank"]] += cpu_seconds(row)
        if row["rank"] is not None and row["ended_ns"] and row.get("pipeline") is None:
            siblings[row["rank"], row["program"], _parent_pid(row, processes)].append(row)
    for (rank, _, _), rows in siblings.items():
        busiest = max(rows, key=cpu_seconds)
        least_s = max(_HELPER_S, _HELPER * cpu_seconds(busiest))
        workers = [row for row in rows if cpu_seconds(row) >= least_s]
        together = peak_of_lives((row["started_ns"], row["ended_ns"], 1) for row in workers) or 0
        is_notable = sum(map(cpu_seconds, workers)) >= _NOTABLE * rank_s[rank]
        if together > 1 and is_notable and _is_busy(busiest, threads[busiest["process_id"]]):
            cpus = {cpu for row in workers for cpu in row["cpus"] or ()}
            yield Pool(rank, workers, together, len(cpus) or None)
