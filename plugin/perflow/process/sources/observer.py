"""Publishes each node over time, and a run's programs, phases, pipelines and pools."""

from collections import defaultdict

import numpy as np

from perflow.model.app import shell_script
from perflow.model.peak_memory import peak_of_lives
from perflow.model.sums import column_of
from perflow.process.context import NodeContext, RunContext, Summarizer
from perflow.process.main_process import apps_of
from perflow.process.phases import phase_rows
from perflow.process.pipelines import stage_rows
from perflow.process.pools import find_pools
from perflow.process.thread_overlap import Floats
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
    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._cpu_usage: list[Floats] = []

    def add_node(self, node: NodeContext) -> None:
        pieces = []
        for batch in node.file.batches("usage"):
            arrays: Row = {name: batch[name] for name in batch.schema.names if name != "time_us"}
            arrays["time_s"] = (column_of(batch, "time_us") - node.start_us).clip(0) / 1e6
            node.out.add_arrays("node_usage", len(batch), arrays | {"host": node.step["host"]})
            pieces.append([np.asarray(arrays[name]) for name in ("time_s", "interval_s", "cpu_s")])
        self._cpu_usage += [np.hstack(pieces)] if pieces else []

    def finish(self) -> None:
        facts = self.run.facts
        for row, app in zip(facts.processes, apps_of(facts.processes), strict=True):
            row["program"] = shell_script(app.name, row["arguments"] or []) or app.name
        self._add_programs()
        if not facts.span_ns:
            return
        threads = defaultdict(list)
        for thread in facts.threads:
            threads[thread["process_id"]].append(thread)
        self.run.out.add_rows("phases", phase_rows(facts.processes, facts.span_ns, self._cpu_usage))
        self.run.out.add_rows("pipeline_stages", stage_rows(facts.processes, threads))
        cpus = {step["host"]: step["cpus"] for step in facts.steps}
        for number, pool in enumerate(find_pools(facts.processes, threads)):
            for row in pool.workers:
                row["pool"] = number
            notes = self.run.ranks[pool.rank]
            cores = min(filter(None, (pool.together, pool.cpus, cpus[pool.workers[0]["host"]])))
            notes.largest_team = max(notes.largest_team, cores)
            notes.is_crowded |= cores < pool.together

    def _add_programs(self) -> None:
        facts, by_program = self.run.facts, defaultdict(list)
        for row in facts.processes:
            if row["system_s"] is not None:  # which another profiler's samples lack
                by_program[row["program"]].append(row)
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
