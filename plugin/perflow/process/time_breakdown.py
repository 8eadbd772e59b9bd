"""Divides a rank's wall time into disjoint parts. docs/verdict.md has the reasoning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from perflow.model.categories import CATEGORIES
from perflow.process.thread_shares import ThreadSeconds, Wall
from perflow.store.schema import Row
from perflow.tables.verdicts import PART_COLUMNS

_NOTHING = dict.fromkeys(CATEGORIES, 0.0)
UNSAMPLED = ThreadSeconds(_NOTHING, _NOTHING, _NOTHING)

_TIMED = ("mpi", "io")
# The most kernel time that a second of samples in sched_yield can stand for.
_KERNEL_PER_YIELD = 30
# The kernel's accounts give the time in a state, and samples only divide it. They may stand for
# this much more than they saw, and the rest has no stack.
MOST_SCALE = 2.0
# A thread that did this part of its rank's waiting for a CPU was not waiting for the others.
_LONE_WAITER = 0.9


@dataclass(frozen=True)
class ThreadTime:
    """One thread's own seconds, before they are shared."""

    row: Row
    samples: ThreadSeconds
    kernel: dict[str, float]  # on a CPU and not sampled: mpi, io, spin, gpu, system and unexplained
    blocked: dict[str, float]  # in mpi, io and gpu
    kernel_share: float | None = None  # of a moment in the kernel, if that was worked out
    seen_asleep_s: float = 0.0  # its part of the time in which the observer saw no thread awake

    @cached_property
    def on_cpu_s(self) -> float:
        return sum(self.samples.sampled.values()) + sum(self.kernel.values())

    @property
    def waiting_s(self) -> float:
        return float(self.row["waiting_for_cpu_s"] or 0)

    @property
    def spin_s(self) -> float:
        return self.samples.sampled["spin"] + self.kernel["spin"]

    @cached_property
    def work_s(self) -> float:
        """What it would still take with a core to itself, and only its own GPU to wait for."""
        in_mpi = self.samples.sampled["mpi"] + self.kernel["mpi"]
        waited_s = in_mpi + self.spin_s
        if self.row.get("observed") and (sampled_s := sum(self.samples.sampled.values())):
            # The observer reaches some threads later than others. They have no more work for that.
            waited_s += (
                self.kernel["unexplained"]
                * (self.samples.sampled["mpi"] + self.samples.sampled["spin"])
                / sampled_s
            )
        return max(0.0, self.on_cpu_s - waited_s) + self.blocked["io"] + self.blocked["gpu"]

    @property
    def delayed_s(self) -> float:
        """Waiting for a CPU, with work to do."""
        if self.row["mpi_s"]:
            outside_s = max(0.0, self.waiting_s - self.row["mpi_waiting_s"])
            return outside_s * _ratio(self.work_s, self.work_s + self.spin_s)
        return self.waiting_s * min(1.0, _ratio(self.work_s, self.on_cpu_s))

    def share_in(self, part: str) -> float:
        """How much of a moment it gets, going by its samples of that kind if it has enough."""
        sampled, shared = self.samples.sampled, self.samples.shared
        if sampled.get(part, 0) > 0.01 * sum(sampled.values()):
            return shared[part] / sampled[part]
        return _ratio(sum(shared.values()), sum(sampled.values()))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 1.0


def _threads_for(wanted_s: float, life_s: float) -> int:
    """Rounded up, unless the remainder is only a helper's."""
    return math.ceil(wanted_s / life_s - 0.3) if life_s else 1


def _wall_s(walls: Sequence[Wall], state: str, category: str | None = None) -> float:
    return sum(w.wall_s for w in walls if w.state == state and category in (None, w.category))


def thread_time(
    row: Row, samples: ThreadSeconds, walls: Sequence[Wall] = (), kernel_share: float | None = None
) -> ThreadTime:
    unsampled_s = max(0.0, row["user_s"] + row["system_s"] - sum(samples.sampled.values()))
    kernel, blocked = {}, {}
    for part in _TIMED:
        wall_s, off_cpu_s, waiting_s = (
            row[f"{part}_{name}"] or 0.0 for name in ("s", "off_cpu_s", "waiting_s")
        )
        rest_s = max(0.0, wall_s - waiting_s - samples.sampled[part])
        kernel[part] = min(unsampled_s, max(0.0, rest_s - max(0.0, off_cpu_s - waiting_s)))
        blocked[part] = rest_s - kernel[part]
        unsampled_s -= kernel[part]
    system_s = min(unsampled_s, max(0.0, row["system_s"] - sum(kernel.values())))
    kernel["unexplained"] = unsampled_s - system_s
    kernel["spin"] = kernel["gpu"] = 0.0
    placed_s = _wall_s(walls, "system")
    scale = min(MOST_SCALE, system_s / placed_s) if placed_s else 0.0
    for part in ("spin", "gpu") if row["mpi_s"] else ("spin", "gpu", "mpi"):
        yielded_s = _KERNEL_PER_YIELD * samples.yielding[part]
        own_s = min(system_s, max(yielded_s, scale * _wall_s(walls, "system", part)))
        kernel[part] += own_s
        system_s -= own_s
    if not row["mpi_s"]:
        blocked["mpi"] = _wall_s(walls, "blocked", "mpi")
    blocked["gpu"] = _wall_s(walls, "blocked", "gpu")
    kernel["system"] = system_s
    return ThreadTime(row, samples, kernel, blocked, kernel_share, _wall_s(walls, "blocked"))


@dataclass(frozen=True)
class RankTime:
    rank: int
    threads: list[ThreadTime]
    parts: dict[str, float]  # by their columns
    cores: int  # that it could keep busy
    life_s: float
    runtime_s: float  # its life, without MPI_Init and MPI_Finalize
    paused_s: float  # blocked, outside MPI, file calls and waits for a GPU
    asleep_s: float  # blocked anywhere, not started yet, or over
    absent_s: float  # not started yet, or over
    stolen_s: float  # of its waiting for a CPU, what a virtual machine's host took
    is_crowded: bool = False  # its own workers take turns on its cores

    @property
    def kernel_s(self) -> float:
        """On a CPU in the kernel, in any part."""
        sampled_s = sum(sum(thread.samples.shared.values()) for thread in self.threads)
        known_s = sum(self.parts.values()) - self.parts["unexplained_s"]
        return max(0.0, known_s - self.parts["waiting_for_cpu_s"] - self.asleep_s - sampled_s)

    @property
    def is_measured(self) -> bool:
        """Whether its threads' times are known for their whole lives."""
        return bool(self.threads) and _are_measured(self.threads)

    def _over_cores(self, seconds: list[float]) -> tuple[float, float]:
        mean = sum(seconds) / self.cores
        return (
            min(self.runtime_s, mean + self.paused_s),
            min(self.runtime_s, max([mean, *seconds]) + self.paused_s),
        )

    @cached_property
    def useful_s(self) -> tuple[float, float]:
        """Outside MPI and not spinning: the mean of its cores, and the most."""
        if not self.is_crowded:
            return self._over_cores([thread.work_s + thread.delayed_s for thread in self.threads])
        # A core is counted already while one worker waits for another. So only the moments in
        # which none had a CPU make their work longer.
        awake_s = self.life_s + self.absent_s - self.asleep_s
        stretch = _ratio(awake_s, awake_s - self.parts["waiting_for_cpu_s"])
        return self._over_cores([thread.work_s * stretch for thread in self.threads])

    @property
    def work_s(self) -> float:
        """Its busiest core's useful time, less its waiting for a CPU."""
        return self._over_cores([thread.work_s for thread in self.threads])[1]

    @property
    def runnable_threads(self) -> int:
        """How many wanted a CPU at a time, with those that only spin."""
        wanted_s = sum(thread.on_cpu_s + thread.waiting_s for thread in self.threads)
        return max(self.cores, _threads_for(wanted_s, self.life_s))


def _are_measured(threads: list[ThreadTime]) -> bool:
    """Not in another tool's samples, nor where the runtime stepped aside."""
    return all(thread.row["waiting_for_cpu_s"] is not None for thread in threads)


def _waiting_s(threads: list[ThreadTime], idle_s: float) -> float:
    """Threads also wait for each other, while one runs. That must take nothing from a sleep."""
    waits_s = [thread.waiting_s * thread.share_in("") for thread in threads]
    if max(waits_s, default=0) >= _LONE_WAITER * sum(waits_s):
        return sum(waits_s)
    return min(sum(waits_s), max(0.0, idle_s - sum(thread.seen_asleep_s for thread in threads)))


def divide(
    threads: list[ThreadTime], life_s: float, stolen_share: float
) -> tuple[dict[str, float], float, float]:
    """A rank's parts; and of their seconds, those asleep inside timed calls, and those stolen."""
    parts = dict.fromkeys(PART_COLUMNS, 0.0)
    sampled_s = sum(sum(thread.samples.shared.values()) for thread in threads)
    for thread in threads:
        for part, seconds in thread.samples.shared.items():
            parts[f"{part}_s"] += seconds
        for part, seconds in thread.kernel.items():
            share = None if part == "unexplained" else thread.kernel_share
            parts[f"{part}_s"] += seconds * (share or thread.share_in(part))
    # Nothing places some CPU time, such as that of brief processes. What does not fit between the
    # samples ran beside them, and shares those moments with them.
    running_s = sum(parts.values())
    if running_s > (room_s := max(sampled_s, life_s)):
        parts = {name: seconds * room_s / running_s for name, seconds in parts.items()}
    idle_s = max(0.0, life_s - running_s)
    waiting_s = _waiting_s(threads, idle_s)
    stolen_s = min(max(0.0, idle_s - waiting_s), running_s * stolen_share)
    parts["waiting_for_cpu_s"] = min(idle_s, waiting_s + stolen_s)
    asleep_s = left_s = idle_s - parts["waiting_for_cpu_s"]
    for part in (*_TIMED, "gpu"):
        in_calls_s = min(left_s, sum(t.blocked[part] * t.share_in(part) for t in threads))
        parts[f"{part}_s"] += in_calls_s
        left_s -= in_calls_s
    parts["blocked_s"] = left_s
    return parts, asleep_s - left_s, stolen_s


def rank_time(
    row: Row,
    threads: list[ThreadTime],
    elapsed_s: float,
    least_cores: int,
    setup_s: float,
    stolen_share: float = 0,
) -> RankTime:
    """`row` is its row of `ranks`, and `setup_s` its time in MPI_Init and MPI_Finalize."""
    life_s = min(elapsed_s, row["elapsed_s"] or 0.0)
    parts, in_calls_s, stolen_s = divide(threads, life_s if threads else 0.0, stolen_share)
    paused_s = parts["blocked_s"]
    parts["blocked_s"] += elapsed_s - life_s  # not started yet, or over
    if not _are_measured(threads):
        parts["blocked_s"] = 0.0  # nothing says where the rest went
    parts["unexplained_s"] += elapsed_s - sum(parts.values())
    runtime_s = max(0.0, life_s - setup_s)
    # Threads that are kept waiting for a CPU never run together.
    wanted_s = sum(
        (t.on_cpu_s + t.waiting_s) * (1 - _ratio(t.spin_s, t.on_cpu_s))
        for t in threads
        if t.on_cpu_s
    )
    cores = max(1, least_cores, _threads_for(wanted_s, life_s))
    asleep_s = parts["blocked_s"] + in_calls_s
    return RankTime(
        row["rank"],
        threads,
        parts,
        cores,
        life_s,
        runtime_s,
        paused_s,
        asleep_s,
        elapsed_s - life_s,
        stolen_s,
    )
