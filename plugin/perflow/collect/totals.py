"""Makes a step's processes add up to what the kernel counted for its tasks.

A parent gains the totals of each child that it waits for. What those have beyond the children that
were seen belongs to brief ones, and is kept in the parent's row.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from perflow.collect.observation import Observation
from perflow.collect.observed_images import empty_image
from perflow.collect.process_images import Image
from perflow.store.schema import Row

# User and system seconds, and bytes read and written.
Usage = NDArray[np.float64]

_TIMES, _BYTES = ("user_s", "system_s"), ("bytes_read", "bytes_written")
# The kernel's totals for children come in hundredths of a second, so less than this is rounding.
_LEAST_S = 0.025


@dataclass(eq=False)
class _Process:
    """From its fork to its end, through any execs."""

    parent: "_Process | None"
    images: list[Image] = field(default_factory=list)
    seen_children: Usage = field(default_factory=lambda: np.zeros(4))
    has_children: bool = False


def _processes(images: list[Image]) -> list[_Process]:
    """Each after its parent."""
    of_image: dict[Image | None, _Process] = {}
    for image in images:
        chain = [image]  # a child's start can read as a little before its parent's
        while (above := chain[-1].parent) and above not in of_image and above not in chain:
            chain.append(above)
        for each in (each for each in reversed(chain) if each not in of_image):
            parent = of_image.get(each.parent)
            is_exec = parent and parent.images[-1].row["pid"] == each.row["pid"]
            of_image[each] = parent if parent and is_exec else _Process(parent)
            of_image[each].images.append(each)
    return list(dict.fromkeys(of_image.values()))


def _excess(total: Usage, known: Usage) -> Usage:
    """The split of user and system time varies between readings, so their sums are compared."""
    excess = (total - known).clip(0)
    seconds = total[:2].sum() - known[:2].sum()
    excess[:2] *= seconds / excess[:2].sum() if seconds > 0 else 0
    return excess


def _add_bytes(process: _Process, observation: Observation | None) -> tuple[Usage, Usage]:
    """Gives each image its own bytes. Returns its own usage, and that with its children's."""
    own, whole = np.zeros(4), np.zeros(4)
    for image in process.images:
        own[:2] += [image.row[key] for key in _TIMES]
        if observation and image.observed:
            record = observation.processes[image.observed[-1] - 1]
            whole[:2] = [record[f"children_{key}_ns"] / 1e9 for key in ("user", "system")]
            whole[2:] = [record[key] for key in _BYTES]
            alone = np.array([record[f"own_{key}"] for key in _BYTES], np.float64)
            alone = np.minimum(alone, (whole - process.seen_children)[2:]).clip(own[2:])
            image.row |= dict(zip(_BYTES, map(int, alone - own[2:]), strict=True))
            process.has_children |= bool(whole[:2].any() or (whole[2:] > alone).any())
            own[2:] = alone
    whole[:2] += own[:2]
    return own, whole


def _add(row: Row, prefix: str, usage: Usage) -> None:
    for key, value in zip((*_TIMES, *_BYTES), usage.tolist(), strict=True):
        value = value if key in _TIMES else int(value)
        row[prefix + key] = (row.get(prefix + key) or 0) + value


def _raise_peak(process: _Process, peak_bytes: int) -> None:
    """The kernel's peak is of any of its images: the last, unless another was seen near it."""
    rows = [image.row for image in process.images]
    row = max(rows, key=lambda row: row["max_rss_bytes"] or 0)
    if (row["max_rss_bytes"] or 0) < peak_bytes / 2:
        row = rows[-1]
    row["max_rss_bytes"] = max(row["max_rss_bytes"] or 0, peak_bytes) or None


def add_totals(
    images: list[Image],
    observation: Observation | None,
    tasks: list[Row],
    usage: dict[int, list[float]],
) -> None:
    """`usage` is the kernel's, by task. A task that nothing saw gets an image."""
    by_pid = {
        t["pid"]: np.array(usage[t["task"]]) for t in tasks if len(usage.get(t["task"], ())) == 4
    }
    peaks = {task["pid"]: task["max_rss_bytes"] for task in tasks}
    pids = {image.row["pid"] for image in images}
    for task in (task for task in tasks if task["pid"] in by_pid.keys() - pids):
        known = {key: task[key] for key in ("pid", "started_ns", "ended_ns")}
        images.append(empty_image(known | dict.fromkeys(_TIMES, 0.0), task["task"]))
    for process in reversed(_processes(images)):
        own, whole = _add_bytes(process, observation)
        last = process.images[-1]
        if not process.parent and last.row["pid"] in by_pid:
            whole = by_pid.pop(last.row["pid"])
        excess = _excess(whole, own + process.seen_children)
        total = own + process.seen_children + excess
        if not process.has_children and (last.observed or not last.path):
            # It is its own last moments, of which the runtime has the seconds already.
            _add(
                last.row,
                "",
                excess * ([0, 0, 1, 1] if last.path and last.row["ending"] == "exit" else 1),
            )
            if not process.parent:
                _raise_peak(process, peaks.pop(last.row["pid"], None) or 0)
        elif excess[:2].sum() >= _LEAST_S or excess[2:].any():
            _add(last.row, "brief_", excess * (1 if excess[:2].sum() >= _LEAST_S else [0, 0, 1, 1]))
        if process.parent:
            process.parent.seen_children += total
            process.parent.has_children = True
