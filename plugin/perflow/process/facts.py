"""A run's rows in runs, hosts, ranks, processes, threads and counters."""

import os
import shlex
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from perflow.model.peak_memory import peak_of_lives
from perflow.process.main_process import cpu_seconds, main_process
from perflow.process.outcome import outcome
from perflow.store.nodefile import NodeFile
from perflow.store.paths import user_name
from perflow.store.schema import Row
from perflow.tables.catalog import TABLES
from perflow.tables.runs import HOST_FACTS, JOB_FACTS
from perflow.text import format_cpus

# A script that starts other runs, and uses less CPU than this itself, is no run to look at.
_LAUNCHING_S = 0.25
_LAUNCHING_SHARE = 0.005
_RECORDED_KINDS = ("step", "mpirun", "local")


def _known(rows: Iterable[Row], key: str) -> list[Any]:
    return [row[key] for row in rows if row.get(key) is not None]


def _first(rows: Iterable[Row], key: str) -> Any:
    return next(iter(_known(rows, key)), None)


def _sum(rows: Iterable[Row], key: str) -> Any:
    return sum(values) if (values := _known(rows, key)) else None


def _with_brief(processes: list[Row], key: str) -> float | None:
    own = _sum(processes, key)
    return None if own is None else float(own + (_sum(processes, f"brief_{key}") or 0))


def _could_be_sampled(process: Row) -> bool:
    return process["has_runtime"] is not False or bool(process["samples"])


def _span_ns(rows: list[Row]) -> tuple[int, int] | None:
    starts, ends = _known(rows, "started_ns"), _known(rows, "ended_ns")
    return (min(starts), max(min(starts), *ends)) if starts and ends else None


def _elapsed_s(rows: list[Row]) -> float | None:
    return (span[1] - span[0]) / 1e9 if (span := _span_ns(rows)) else None


def _grouped(rows: Iterable[Row], key: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _largest_bytes(rows: list[Row]) -> int | None:
    """A task's is the kernel's, so it covers its processes that nothing saw."""
    return max(_known(rows, "max_rss_bytes"), default=None)


def _peak_memory(processes: list[Row], tasks: list[Row]) -> int | None:
    together = peak_of_lives(
        (row["started_ns"], row["ended_ns"], row["max_rss_bytes"]) for row in processes
    )
    return max(together or 0, _largest_bytes(tasks) or 0) or None


class RunFacts:
    def __init__(self, nodes: list[NodeFile]) -> None:
        self.nodes = nodes
        self.steps: list[Row] = []
        self.tasks: list[Row] = []
        self.processes: list[Row] = []  # a process's id is its place here
        self.threads: list[Row] = []
        self.counters: list[Row] = []
        self.first_ids: list[int] = []
        for node in nodes:
            with node.kept_open():
                self._add(node)
        self._rank_spawned()
        self.events = list(dict.fromkeys(event for step in self.steps for event in step["events"]))
        self.mpirun = next((row for row in self.processes if row["role"] == "mpirun"), None)
        self._offsets_ns: dict[str, int] = {}

    @property
    def _leader_first(self) -> list[Row]:
        """The steps. Those of a heterogeneous job's first component speak for the run."""
        return sorted(self.steps, key=lambda step: step["job_id"] or 0)

    @property
    def span_ns(self) -> tuple[int, int] | None:
        return _span_ns([*self.tasks, *self.processes]) or _span_ns(self.steps)

    @cached_property
    def suspended_s(self) -> float | None:
        """Slurm suspends a job on all of its nodes at once."""
        return max(_known(self.steps, "suspended_s"), default=None)

    def _less_suspended(self, seconds: float | None) -> float | None:
        return seconds and max(0.0, seconds - (self.suspended_s or 0))

    @property
    def elapsed_s(self) -> float | None:
        return self._less_suspended((span[1] - span[0]) / 1e9 if (span := self.span_ns) else None)

    def correct_clocks(self, offsets_ns: dict[str, int]) -> None:
        """Given how far ahead each node's clock was, where that is known."""
        self._offsets_ns = offsets_ns
        for step in self.steps:
            step["clock_offset_ns"] = offsets_ns.get(step["host"], 0)
        for row in (*self.steps, *self.tasks, *self.processes):
            for key in ("started_ns", "ended_ns"):
                row[key] = row[key] and row[key] - offsets_ns.get(row["host"], 0)

    def _add(self, node: NodeFile) -> None:
        (step,) = node.rows("step")
        first = len(self.processes)
        self.first_ids.append(first)
        self.steps.append(step)
        self.tasks += [task | {"host": step["host"]} for task in node.rows("task")]
        for row in node.rows("process"):
            if row["role"] == "mpirun" and not row["ending"] and step["ended_ns"]:
                row["ended_ns"] = step["ended_ns"]  # killed with its step
            parent = None if row["parent"] is None else first + row["parent"]
            ids = {"process_id": first + row["process"], "parent_id": parent}
            self.processes.append(row | ids | {"host": step["host"]})
        for rows, name in ((self.threads, "thread"), (self.counters, "counter")):
            for row in node.rows(name):
                rows.append(row | {"process_id": first + row["process"]})

    def _rank_spawned(self) -> None:
        """Spawned processes get the ranks after the first world's. Rows get their process's."""
        first = [row for row in self.processes if row["spawned"] is None]
        taken = [rank + 1 for rank in (*_known(first, "rank"), *_known(self.tasks, "task"))]
        count = max([*taken, *_known(first, "mpi_size")], default=0)
        ranks: dict[tuple[int, int], int] = {}
        for row in self.processes:
            if row["spawned"] is not None:
                key = bisect_right(self.first_ids, row["process_id"]), row["spawned"]
                row |= {"rank": ranks.setdefault(key, count + len(ranks)), "is_spawned": True}
        for row in (*self.threads, *self.counters):
            row["rank"] = self.processes[row["process_id"]]["rank"]

    def add_samples(self, samples: Counter[int], weights_us: Counter[int]) -> None:
        for row in self.processes:
            row["samples"] = samples[row["process_id"]]
            row["cpu_s"] = weights_us[row["process_id"]] / 1e6

    def _rank_rows(self) -> list[Row]:
        by_rank = _grouped(self.processes, "rank")
        threads = _grouped(self.threads, "process_id")
        pids = {(row["host"], row["pid"]): row["rank"] for row in self.processes}
        tasks = defaultdict(list)
        for task in self.tasks:
            # A task that left no process is still a rank.
            tasks[pids.get((task["host"], task["pid"]), task["task"])].append(task)
        rows = []
        for rank in sorted(rank for rank in by_rank.keys() | tasks.keys() if rank is not None):
            processes = by_rank[rank]
            main = max(processes, key=cpu_seconds, default={})
            own_threads = [thread for row in processes for thread in threads[row["process_id"]]]
            rows.append(
                {
                    "rank": rank,
                    "host": _first([*processes, *tasks[rank]], "host"),
                    "cpu_binding": format_cpus(main.get("cpus") or []),
                    "threads": len(threads[main.get("process_id")]) or None,
                    "elapsed_s": self._less_suspended(_elapsed_s([*processes, *tasks[rank]])),
                    "waiting_for_cpu_s": _sum(own_threads, "waiting_for_cpu_s"),
                    "max_rss_bytes": _largest_bytes([*processes, *tasks[rank]]),
                }
                | {key: _with_brief(processes, key) for key in ("user_s", "system_s")}
                | {"cpu_s": _sum(filter(_could_be_sampled, processes), "cpu_s")}
            )
        return rows

    def _counter_rows(self, ranks: list[Row]) -> list[Row]:
        by_rank = _grouped(self.counters, "rank")
        rows = []
        for rank in (row["rank"] for row in ranks):
            by_event = _grouped(by_rank[rank], "event")
            for event in self.events:
                value = _sum(by_event[event], "value")
                scaled = any(row["status"] == "scaled" for row in by_event[event])
                status = "unavailable" if value is None else "scaled" if scaled else "counted"
                row = {"rank": rank, "event": event, "value": value, "status": status}
                rows.append(row | {"encoding": _first(by_event[event], "encoding")})
        return rows

    def _host_rows(self) -> list[Row]:
        processes, tasks = _grouped(self.processes, "host"), _grouped(self.tasks, "host")
        rows = []
        for host, steps in _grouped(self.steps, "host").items():
            row = {key: _first(steps, key) for key in HOST_FACTS}
            # Without the observer, an mpirun has only its step's cgroup, which has the script too.
            is_observed = steps[0]["suspended_s"] is not None
            if row["peak_memory_bytes"] is None or (
                steps[0]["kind"] == "mpirun" and not is_observed
            ):
                row["peak_memory_bytes"] = _peak_memory(processes[host], tasks[host])
            if steps[0]["kind"] != "mpirun":
                row["cpus_allocated"] = _first(steps, "cpus")
            if host in self._offsets_ns:
                row["clock_offset_s"] = self._offsets_ns[host] / 1e9
            rows.append(row)
        return rows

    def _size(self, ranks: list[Row]) -> Row:
        kind = self.steps[0]["kind"]
        reported = len(set(_known(self.steps, "host")))
        missing = sum(
            max(0, (steps[0]["nodes"] or 0) - len(steps))
            for steps in _grouped(self.steps, "step_id").values()
        )
        count = max([len(ranks), *_known(self.processes, "mpi_size")])
        if kind == "step":
            count = max(len(ranks), _first(self.steps, "tasks") or 0)
        elif kind == "mpirun" and count > len(ranks):
            missing = max(1, missing)  # in a step that has not reported at all
        nodes = reported + missing
        cpus = _sum(self.steps, "cpus")
        job_nodes, job_cpus = _first(self.steps, "job_nodes"), _first(self.steps, "job_cpus")
        if kind == "mpirun":
            cpus = job_cpus * min(nodes, job_nodes) // job_nodes if job_nodes and job_cpus else None
        elif missing:
            cpus = None
        return {"nodes": nodes, "nodes_reported": reported, "ranks": count, "cpus_allocated": cpus}

    def _identity(self) -> Row:
        command = _first(self._leader_first, "command")
        row = {"command": command, "step_id": _first(self.steps, "step_id")}
        if self.steps[0]["kind"] == "mpirun":
            row = {
                "command": self.mpirun and shlex.join(self.mpirun["arguments"]),
                "step_id": "mpirun",
            }
        if found := main_process(self.processes):
            app, process = found
            row |= {"app": app.name, "interpreter": app.interpreter}
            row |= {"arguments": process["arguments"] and process["arguments"][1:]}
            row |= {"environment": process["environment"]}
            row["command"] = row["command"] or shlex.join(process["arguments"] or []) or None
        elif command:
            quoted = self.steps[0]["step_id"] != "batch"
            row["app"] = os.path.basename((shlex.split(command) if quoted else command.split())[0])
        return row

    def _sampling(self) -> Row:
        sources: dict[str | None, float] = defaultdict(float)
        for thread in self.threads:
            sources[thread["sampled_event"]] += thread["user_s"]
        sources.pop(None, None)
        samples, cpu_s = _sum(self.processes, "samples") or 0, _sum(self.processes, "cpu_s") or 0
        paced_s = _sum(self.processes, "paced_s") or cpu_s
        brief_s = _known(self.processes, "brief_user_s") + _known(self.processes, "brief_system_s")
        return {
            "sampled_event": max(sources, key=lambda source: sources[source], default=None),
            "sample_hz": round(samples / paced_s, 3) if paced_s else None,
            "samples": samples,
            "cpu_s": cpu_s,
            "lost_samples": _sum(self.processes, "lost_samples"),
            "automatic": any(_known(self.steps, "automatic")),
            "omissions": sorted({why for each in _known(self.steps, "omissions") for why in each}),
            # The runtime's count of brief processes is a part of what their parents were left.
            "brief_cpu_s": sum(brief_s) if brief_s else _sum(self.steps, "brief_cpu_s"),
        } | {key: _sum(self.steps, key) for key in ("lost_processes", "brief_processes")}

    def _calls(self) -> Row:
        main = found[1] if (found := main_process(self.processes)) else {}
        display = dict(entry.partition("=")[::2] for entry in main.get("display") or [])
        return {
            "mpi_library": _first(self.processes, "mpi_library"),
            "lost_records": _sum(self.processes, "lost_records"),
            "io_recorded": any(_known(self.processes, "io_wrapped")),
            "memory_units": display.get("PERFLOW_MEMORY_UNITS") or None,
            "timing_units": display.get("PERFLOW_TIMING_UNITS") or None,
            "display_precision": display.get("PERFLOW_PRECISION") or None,
        }

    def _run_row(self, ranks: list[Row]) -> Row:
        copied = (*JOB_FACTS, "kind", "tag", "spec", "unwind", "requested_hz", "perflow_version")
        row = {key: _first(self._leader_first, key) for key in copied}
        row["mem_limit_bytes"] = max(_known(self.steps, "mem_limit_bytes"), default=None)
        if len(job_ids := set(_known(self.steps, "job_id"))) > 1:
            row["component_job_ids"] = sorted(job_ids)
        span_ns, elapsed_s = self.span_ns, self.elapsed_s
        launched_others = any(_known(self.steps, "launched_others"))
        started_ns = span_ns[0] if span_ns else _first(self.steps, "started_ns")
        submitted_ns = _first(self.steps, "submitted_ns")
        own_s = sum(process["user_s"] or 0 for process in self.processes if not process["role"])
        files = [node.path.stat() for node in self.nodes]
        row |= {
            "steps": sorted(set(_known(self.steps, "step_id"))),
            "parts": [node.path.stem for node in self.nodes],
            "user_name": user_name(files[0].st_uid),
            "stored_at": max(file.st_mtime_ns for file in files) // 1000,
            "node_bytes": sum(file.st_size for file in files),
            "submitted_at": submitted_ns and submitted_ns // 1000,
            "started_at": started_ns and started_ns // 1000,
            "elapsed_s": elapsed_s,
            "threads": max(_known(ranks, "threads"), default=None),
            "suspended_s": self.suspended_s,
            "method": _first(self.steps, "method")
            or ("preload" if row["kind"] in _RECORDED_KINDS else None),
            "launched_others": launched_others,
            "only_launched": launched_others
            and own_s < _LAUNCHING_S + _LAUNCHING_SHARE * (elapsed_s or 0),
        }
        ending = outcome(self.steps, self.tasks, self.processes)
        return (
            row | self._size(ranks) | self._identity() | self._sampling() | self._calls() | ending
        )

    def tables(self) -> dict[str, list[Row]]:
        ranks = self._rank_rows()
        processes = [
            row
            | {
                "command": shlex.join(row["arguments"] or []) or None,
                "started_at": row["started_ns"] and row["started_ns"] // 1000,
                "elapsed_s": _elapsed_s([row]),
            }
            for row in self.processes
        ]
        threads = [
            row | {"elapsed_s": _elapsed_s([row]), "cpu_binding": format_cpus(row["cpus"])}
            for row in self.threads
        ]
        return {
            "runs": [self._run_row(ranks)],
            "hosts": self._host_rows(),
            "ranks": ranks,
            "counters": self._counter_rows(ranks),
            "processes": [{key: row.get(key) for key in TABLES["processes"]} for row in processes],
            "threads": [{key: row.get(key) for key in TABLES["threads"]} for row in threads],
        }
