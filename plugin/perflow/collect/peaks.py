"""Peaks of memory that came between two of the observer's readings, or after its last.

The kernel remembers the peak of each process, and tells that of a task's largest to whatever waits
for the task. Those peaks include mapped files, which a step can do without.
"""

from perflow.collect.observation import Observation
from perflow.collect.process_images import Image
from perflow.store.schema import Row

# A process's mapped files are taken to be code up to this size, and data beyond it.
_CODE_BYTES = 64 << 20


def without_files(peak_bytes: int, records: list[Row]) -> int:
    """`records` are the observer's, of the processes that may have had that peak.

    What it did not see is taken to have had the same share of mapped data as what it saw.
    """
    seen = max(records, key=lambda record: record["max_rss_bytes"], default=None)
    if not seen:
        return peak_bytes
    seen_bytes = int(seen["max_rss_bytes"])
    file_bytes = min(int(seen["file_bytes"]), seen_bytes)
    if file_bytes > _CODE_BYTES:
        unseen_bytes = max(0, peak_bytes - seen_bytes)
        file_bytes += unseen_bytes * (file_bytes - _CODE_BYTES) // (seen_bytes - _CODE_BYTES)
    return max(0, peak_bytes - file_bytes)


def largest_process_bytes(
    observation: Observation, images: list[Image], tasks: list[Row], cgroup_peak_bytes: int | None
) -> int:
    """The most that one process held, which is the least that its step can have held."""
    peaks = [
        without_files(
            image.row["max_rss_bytes"] or 0,
            [observation.processes[number - 1] for number in image.observed],
        )
        for image in images
    ]
    of_tasks = max((task["max_rss_bytes"] or 0 for task in tasks), default=0)
    if of_tasks > max((image.row["max_rss_bytes"] or 0 for image in images), default=0):
        peaks.append(without_files(of_tasks, observation.processes))
    largest = max(peaks, default=0)
    # A process's peak counts a mapped file that was in the page cache already. The cgroup is not
    # charged for such a file, so its peak can be the lower and truer one.
    return min(largest, cgroup_peak_bytes or largest)
