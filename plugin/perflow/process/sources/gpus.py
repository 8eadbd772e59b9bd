"""Publishes a run's GPUs, and their use over time."""

from collections import defaultdict

from perflow.model.intervals import mean_over
from perflow.process.context import NodeContext, RunContext, Summarizer
from perflow.process.gpu_idle import GpuTimeline, idle_rows
from perflow.store.schema import Row
from perflow.tables.sources.gpus import FRACTIONS

# A GPU is said to be unused only if it was watched for this part of the run.
_WATCHED = 0.5
# Where nothing else tells, one whose memory grew by this much was used.
_ALLOCATED_BYTES = 64 << 20


def _is_used(gpu: Row, intervals: list[Row], elapsed_s: float) -> bool | None:
    known = [row for row in intervals if row["busy_fraction"] is not None]
    if any(row["busy_fraction"] for row in known):
        # What keeps a shared one busy may be another job.
        return True if gpu["processes"] or not gpu["is_shared"] else None
    if sum(row["interval_s"] for row in known) >= _WATCHED * elapsed_s:
        return False
    held = [row["used_memory_bytes"] for row in intervals if row["used_memory_bytes"] is not None]
    if gpu["processes"] or (held and max(held) - min(held) >= _ALLOCATED_BYTES):
        return True
    is_watched = sum(row["interval_s"] for row in intervals) >= _WATCHED * elapsed_s
    return False if is_watched and gpu["processes"] == [] else None


def _totals(intervals: list[Row], elapsed_s: float) -> Row:
    """The moments before the first reading and after the last are taken to be like the rest."""
    row: Row = {column: mean_over(intervals, column) for column in (*FRACTIONS, "power_w")}
    row["measured_s"] = sum(each["interval_s"] for each in intervals)
    row["energy_j"] = None if row["power_w"] is None else row["power_w"] * elapsed_s
    held = [each["used_memory_bytes"] for each in intervals]
    row["peak_memory_bytes"] = max((size for size in held if size is not None), default=None)
    if busy := [each for each in intervals if each["busy_fraction"]]:
        row["first_use_s"] = busy[0]["time_s"]
        row["last_use_s"] = busy[-1]["time_s"] + busy[-1]["interval_s"]
    return row


class GpuSummarizer(Summarizer):
    """An mpirun can have two files from one node, which saw the same GPUs. One of them is taken."""

    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._published: set[tuple[str, str]] = set()
        self._hosts_with_ranks = {p["host"] for p in run.facts.processes if p["rank"] is not None}
        self._elapsed_s = run.facts.elapsed_s or 0

    def add_node(self, node: NodeContext) -> None:
        host, elapsed_s = node.step["host"], self._elapsed_s
        if host in self._hosts_with_ranks and not (node.rank_of >= 0).any():
            return
        by_gpu = defaultdict(list)
        for row in node.file.rows("gpu_interval"):
            row["time_s"] = max(0, row.pop("time_us") - node.start_us) / 1e6
            by_gpu[row.pop("gpu")].append(row)
        timelines = []
        for gpu in node.file.rows("gpu"):
            if (host, gpu["uuid"]) in self._published:
                continue
            self._published.add((host, gpu["uuid"]))
            intervals, processes = by_gpu[gpu["gpu"]], gpu["processes"]
            ranks = sorted({int(node.rank_of[n]) for n in processes or ()} - {-1})
            row = gpu | _totals(intervals, elapsed_s) | {"host": host}
            row["is_used"] = _is_used(gpu, intervals, elapsed_s)
            row["ranks"] = None if processes is None else ranks
            del row["processes"]
            node.out.add_rows("gpus", [row])
            node.out.add_rows(
                "gpu_usage", (e | {"host": host, "uuid": gpu["uuid"]} for e in intervals)
            )
            if row["is_used"] and "first_use_s" in row:
                span_s = row["first_use_s"], row["last_use_s"]
                timelines.append(GpuTimeline(intervals, span_s, processes or [], ranks))
        if timelines:
            node.out.add_rows("path_gpu_idle", idle_rows(node, timelines))


SUMMARIZER = GpuSummarizer
