"""Collects a process's marked regions and instrumented calls."""

from collections import defaultdict

from perflow.collect.context import Collector, ProcessSpool
from perflow.collect.probe_catalog import Probes
from perflow.collect.spool import LARGEST, Spool
from perflow.store.schema import Row
from perflow.tables.sources.markers import UNTIMED

_MOST_DEPTH = 128


def _times(spool: Spool, record: dict[str, int], process: Row, inside_s: float) -> Row:
    """A call that was still open lasts until the process's end, and outlasts those inside it.

    A killed process's end is only its last sign of life.
    """
    calls = min(record["calls"], LARGEST)
    extremes = [record[key] * spool.tick_s for key in ("least_ticks", "most_ticks") if calls]
    total_s = record["ticks"] * spool.tick_s
    squared_s = (record["squared_high"] << 64 | record["squared_low"]) * spool.tick_s**2
    if began := record["began_ticks"]:
        open_s = max(0, process["ended_ns"] - spool.unix_ns(spool.instant(began))) / 1e9
        open_s = max(open_s, inside_s - total_s)
        total_s, squared_s = total_s + open_s, squared_s + open_s**2
        extremes.append(open_s)
    return {
        "calls": calls + bool(began),
        "unfinished": int(bool(began)),
        "total_wall_s": total_s,
        "self_wall_s": max(0.0, total_s - inside_s),
        "least_s": min(extremes),
        "most_s": max(extremes),
        "squared_s": squared_s,
    }


def region_rows(spool: Spool, process: Row, probes: Probes) -> list[Row]:
    """One for each thread and nesting."""
    rows: dict[int, Row] = {}
    table = spool.table("region")
    times, inside_s = [], defaultdict[int, float](float)
    for number, values in reversed(list(enumerate(table.tolist(), 1))):  # children first
        record = dict(zip(table.dtype.names or (), values, strict=True))
        if record["calls"] or record["began_ticks"]:
            times.append((number, record, own := _times(spool, record, process, inside_s[number])))
            inside_s[record["parent"]] += own["total_wall_s"]
    for number, record, own in reversed(times):
        parent = rows.get(record["parent"])
        if record["probe"]:
            name = probes.name_of(record["probe"] - 1)
        else:
            name = spool.text(record["name"]) or "[no room for its name]"
        if not name or (parent and len(parent["path"]) >= _MOST_DEPTH):
            continue
        grown = max(-LARGEST, min(record["grown_bytes"], LARGEST))
        rows[number] = (
            {"process": process["process"], "path": [*(parent["path"] if parent else []), name]}
            | own
            | dict.fromkeys(
                ("grown_bytes", "self_grown_bytes"), grown if process["heap_mode"] else None
            )
        )
        if parent and process["heap_mode"]:
            # What an open call has grown by is known only from the calls inside it.
            key, sign = (
                ("grown_bytes", 1)
                if parent["calls"] == parent["unfinished"]
                else ("self_grown_bytes", -1)
            )
            parent[key] = max(-LARGEST, min(parent[key] + sign * grown, LARGEST))
    untimed = [
        {"process": process["process"], "path": [UNTIMED, name], "calls": calls, "unfinished": 0}
        for name, calls in probes.untimed()
    ]
    return [*rows.values(), *untimed]


class MarkerCollector(Collector):
    SECTIONS = ("REGION",)

    def add_process(self, process: ProcessSpool) -> None:
        self.out.add_rows("region", region_rows(process.spool, process.row, process.probes))


COLLECTOR = MarkerCollector
