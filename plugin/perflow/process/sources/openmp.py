"""The rows of OpenMP's parallel regions, and of each thread's part in them."""

from collections import defaultdict

from perflow.process.context import NodeContext, RunContext, Summarizer
from perflow.process.source_locations import SourceLocation
from perflow.store.schema import Row

# A team counts towards a rank's cores if its region takes this part of the run.
_NOTABLE_REGION = 0.02


def _total(rows: list[Row], key: str) -> float:
    return sum(row[key] for row in rows)


class OpenMpSummarizer(Summarizer):
    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._known: dict[object, tuple[int, SourceLocation]] = {}
        self._regions: list[Row] = []
        self._threads: list[Row] = []

    def _region(self, location: SourceLocation) -> tuple[int, SourceLocation]:
        """A compiler that unrolls or inlines starts one region from several addresses."""
        identity = (
            (location.functions[-1], location.file, location.line) if location.line else location
        )
        return self._known.setdefault(identity, (len(self._known), location))

    def add_node(self, node: NodeContext) -> None:
        by_region = defaultdict(list)
        for part in node.file.rows("parallel"):
            by_region[part["process"], self._region(node.frames.locations[part["frame"]])].append(
                part
            )
        for (number, (region_id, location)), members in by_region.items():
            key = {name: node.processes[number][name] for name in ("rank", "process_id")}
            key["region_id"] = region_id
            if _total(members, "led"):
                self._add(key, location, members)

    def _add(self, key: Row, location: SourceLocation, parts: list[Row]) -> None:
        calls, wall_s = _total(parts, "led"), _total(parts, "wall_s")
        by_thread = defaultdict(list)
        for part in parts:
            by_thread[part["thread"]].append(part)
        threads = [
            {name: _total(own, name) for name in ("calls", "work_s", "lock_s")} | {"thread": thread}
            for thread, own in by_thread.items()
        ]
        for thread in threads:
            # It is taken to have joined calls of the usual length.
            present_s = wall_s * min(1, thread["calls"] / calls)
            idle_s = max(0.0, present_s - thread["work_s"] - thread["lock_s"])
            self._threads.append(key | thread | {"barrier_s": idle_s})
        work_s, lock_s, team_s = (_total(parts, name) for name in ("work_s", "lock_s", "team_s"))
        mean_s = work_s * wall_s / team_s if team_s else 0
        self._regions.append(
            key
            | {"function": location.functions[-1][0], "module": location.functions[-1][1]}
            | {"file": location.file, "line": location.line, "calls": calls, "wall_s": wall_s}
            | {"threads": max(part["largest_team"] for part in parts)}
            | {"work_s": work_s, "lock_s": lock_s, "barrier_s": max(0.0, team_s - work_s - lock_s)}
            | {"imbalance_s": max(0.0, max(thread["work_s"] for thread in threads) - mean_s)}
        )

    def finish(self) -> None:
        self.run.out.add_rows("parallel_regions", self._regions)
        self.run.out.add_rows("parallel_threads", self._threads)
        for region in self._regions:
            if region["wall_s"] >= _NOTABLE_REGION * (self.run.facts.elapsed_s or 0):
                notes = self.run.ranks[region["rank"]]
                notes.largest_team = max(notes.largest_team, region["threads"])


SUMMARIZER = OpenMpSummarizer
