"""The rows of OpenMP's parallel regions, and of each thread's part in them."""

from collections import defaultdict

from perflow.process.places import Place
from perflow.store.schema import Row


def _total(rows: list[Row], key: str) -> float:
    return sum(row[key] for row in rows)


class ParallelRegions:
    def __init__(self) -> None:
        self._known: dict[object, tuple[int, Place]] = {}
        self.regions: list[Row] = []
        self.threads: list[Row] = []

    def _region(self, place: Place) -> tuple[int, Place]:
        """A compiler that unrolls or inlines starts one region from several addresses."""
        identity = (place.functions[-1], place.file, place.line) if place.line else place
        return self._known.setdefault(identity, (len(self._known), place))

    def add_node(self, parts: list[Row], places: list[Place], processes: list[Row]) -> None:
        """`places` is by frame, and `processes` by the node file's own numbers."""
        by_region = defaultdict(list)
        for part in parts:
            by_region[part["process"], self._region(places[part["frame"]])].append(part)
        for (number, (region_id, place)), members in by_region.items():
            key = {name: processes[number][name] for name in ("rank", "process_id")}
            key["region_id"] = region_id
            if _total(members, "led"):
                self._add(key, place, members)

    def _add(self, key: Row, place: Place, parts: list[Row]) -> None:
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
            self.threads.append(key | thread | {"barrier_s": idle_s})
        work_s, lock_s, team_s = (_total(parts, name) for name in ("work_s", "lock_s", "team_s"))
        mean_s = work_s * wall_s / team_s if team_s else 0
        self.regions.append(
            key
            | {"function": place.functions[-1][0], "module": place.functions[-1][1]}
            | {"file": place.file, "line": place.line, "calls": calls, "wall_s": wall_s}
            | {"threads": max(part["largest_team"] for part in parts)}
            | {"work_s": work_s, "lock_s": lock_s, "barrier_s": max(0.0, team_s - work_s - lock_s)}
            | {"imbalance_s": max(0.0, max(thread["work_s"] for thread in threads) - mean_s)}
        )
