"""Each thread's time inside the calls that the runtime times: MPI's, and those on files."""

from collections import defaultdict

from perflow.collect.spool import Records, Spool
from perflow.model.spool_layout import names_of
from perflow.store.schema import Row

_STATES = {number: name for number, name in names_of("STATE_").items() if name != "outside"}
# A key of the row of a thread that ended in a call, which is no column: the kind of that call.
OPEN_CALL = "open_call"


def open_call_s(spool: Spool, activity: Records, ended_ns: int) -> float:
    """How long the call had lasted that a thread was still in when its process ended."""
    return max(0, ended_ns - spool.unix_ns(spool.instant(int(activity["edge_ticks"])))) / 1e9


def time_in_calls(spool: Spool, records: Records, ended_ns: int) -> dict[int, Row]:
    """Columns of `thread`, for each thread that made a timed call."""
    threads: dict[int, Row] = defaultdict(lambda: defaultdict(float))
    for activity in spool.table("activity"):
        number = int(activity["thread"])
        row = threads[number]
        for state, name in _STATES.items():
            row[f"{name}_s"] += int(activity["ticks"][state]) * spool.tick_s
            row[f"{name}_off_cpu_s"] += int(activity["off_cpu_ns"][state]) / 1e9
            row[f"{name}_waiting_s"] += int(activity["waiting_ns"][state]) / 1e9
            if activity["state"] == state:
                # The waiting for a CPU that no finished stretch has claimed was in this call.
                open_s = open_call_s(spool, activity, ended_ns)
                waited_ns = float(records["waiting_ns"][number : number + 1].sum())
                waited_s = (waited_ns - float(activity["waiting_ns"].sum())) / 1e9
                row[OPEN_CALL] = name
                row[f"{name}_s"] += open_s
                for part in ("off_cpu_s", "waiting_s"):
                    row[f"{name}_{part}"] += min(open_s, max(0.0, waited_s))
    return threads


def add_later_waiting(thread: Row, waiting_s: float | None) -> None:
    """Given all its waiting for a CPU. What the runtime did not see was in the open call."""
    name, known_s = thread.get(OPEN_CALL), thread["waiting_for_cpu_s"]
    if name and waiting_s is not None and known_s is not None and waiting_s > known_s:
        for part in (f"{name}_off_cpu_s", f"{name}_waiting_s"):
            thread[part] = min(thread[f"{name}_s"], thread[part] + waiting_s - known_s)
