"""Publishes each node over time, and sums a run's processes by program."""

from collections import defaultdict

from perflow.model.app import shell_script
from perflow.model.peak_memory import peak_of_lives
from perflow.model.sums import column_of
from perflow.process.context import NodeContext, Summarizer
from perflow.process.main_process import apps_of
from perflow.store.schema import Row
from perflow.tables.sources.observer import BRIEF

_SUMMED = ("user_s", "system_s", "bytes_read", "bytes_written")


def _sums(processes: list[Row], prefix: str = "") -> Row:
    known = {
        key: [p[prefix + key] for p in processes if p[prefix + key] is not None] for key in _SUMMED
    }
    return {key: sum(values) if values else None for key, values in known.items()}


def _peak_bytes(processes: list[Row], host_peaks: dict[str, int | None]) -> int | None:
    """On its fullest node. Processes' peaks count shared pages many times, and a node's once."""
    lives = defaultdict(list)
    for row in processes:
        lives[row["host"]].append((row["started_ns"], row["ended_ns"], row["max_rss_bytes"]))
    peaks = {host: peak_of_lives(own) or 0 for host, own in lives.items()}
    return max(min(peak, host_peaks[host] or peak) for host, peak in peaks.items()) or None


class ObserverSummarizer(Summarizer):
    def add_node(self, node: NodeContext) -> None:
        for batch in node.file.batches("usage"):
            arrays: Row = {name: batch[name] for name in batch.schema.names if name != "time_us"}
            arrays["time_s"] = (column_of(batch, "time_us") - node.start_us).clip(0) / 1e6
            node.out.add_arrays("node_usage", len(batch), arrays | {"host": node.step["host"]})

    def finish(self) -> None:
        facts, by_program = self.run.facts, defaultdict(list)
        for row, app in zip(facts.processes, apps_of(facts.processes), strict=True):
            if row["system_s"] is not None:  # which another profiler's samples lack
                by_program[shell_script(app.name, row["arguments"] or []) or app.name].append(row)
        peaks = {step["host"]: step["peak_memory_bytes"] for step in facts.steps}
        rows = [
            {
                "program": name,
                "peak_memory_bytes": _peak_bytes(processes, peaks),
                **_sums(processes),
            }
            | {"processes": len({(row["host"], row["pid"]) for row in processes})}
            for name, processes in by_program.items()
        ]
        if any((brief := _sums(facts.processes, "brief_")).values()):
            rows.append({"program": BRIEF, **brief})
        self.run.out.add_rows("programs", rows)


SUMMARIZER = ObserverSummarizer
