"""Sums up the tasks of a job array."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from perflow.analysis.efficiency.usage import Usage
from perflow.text import seconds, size

# A task stands out at this many times the median, if that is also this much more.
_TIMES, _LEAST_S, _LEAST_BYTES = 2, 1, 64 << 20
_MOST_OUTLIERS = 10


@dataclass(frozen=True)
class Outlier:
    task: int
    reason: str


@dataclass(frozen=True)
class ArraySummary:
    tasks: int
    median_time_s: float
    most_time_s: float
    median_memory_bytes: int | None
    most_memory_bytes: int | None
    failures: dict[str, list[int]]  # tasks by state
    outliers: list[Outlier]


def _why_slow(task: Usage, usual_s: float, usual_cpu_s: float | None) -> str:
    elapsed_s = task.job.elapsed_s
    text = f"took {seconds(elapsed_s)}, where the median is {seconds(usual_s)}"
    if task.cpu_s is None or usual_cpu_s is None:
        return text
    if task.cpu_s - usual_cpu_s >= (elapsed_s - usual_s) / 2:
        return f"{text}: it used {seconds(task.cpu_s - usual_cpu_s)} more CPU time"
    return f"{text}: it waited for most of the difference"


def summarize_array(tasks: list[Usage]) -> ArraySummary:
    times_s = [task.job.elapsed_s for task in tasks]
    sizes = [task.memory_bytes for task in tasks if task.memory_bytes]
    spent = [task.cpu_s for task in tasks if task.cpu_s is not None]
    usual_s, usual_cpu_s = median(times_s), median(spent) if spent else None
    usual_bytes = round(median(sizes)) if sizes else None
    failures, ranked = defaultdict(list), []
    for task in sorted(tasks, key=lambda task: task.job.array_task_id or 0):
        number, held = task.job.array_task_id or 0, task.memory_bytes or 0
        if task.state not in (None, "COMPLETED"):
            failures[str(task.state)].append(number)
        if task.job.elapsed_s >= max(_TIMES * usual_s, usual_s + _LEAST_S):
            reason = _why_slow(task, usual_s, usual_cpu_s)
            ranked.append((task.job.elapsed_s / (usual_s or 1), Outlier(number, reason)))
        if usual_bytes and held >= max(_TIMES * usual_bytes, usual_bytes + _LEAST_BYTES):
            reason = f"held {size(held)}, where the median is {size(usual_bytes)}"
            ranked.append((held / usual_bytes, Outlier(number, reason)))
    ranked.sort(key=lambda pair: -pair[0])
    return ArraySummary(
        len(tasks),
        usual_s,
        max(times_s),
        usual_bytes,
        max(sizes, default=None),
        dict(failures),
        [outlier for _, outlier in ranked[:_MOST_OUTLIERS]],
    )
