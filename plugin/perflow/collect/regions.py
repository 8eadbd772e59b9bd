"""From one spool: its marked regions."""

import math

from perflow.collect.calls import LARGEST
from perflow.collect.spool import Spool
from perflow.store.schema import Row

_MOST_DEPTH = 128


def region_rows(spool: Spool, process: Row) -> list[Row]:
    """One for each thread and nesting. A call that was still open lasts until the process's end."""
    rows: dict[int, Row] = {}
    for number, record in enumerate(spool.table("region"), 1):
        parent = rows.get(int(record["parent"]))
        if not record["calls"] and not record["began_ticks"]:
            continue
        if parent and len(parent["path"]) >= _MOST_DEPTH:
            continue
        name = spool.text(int(record["name"])) or "[no room for its name]"
        calls, squared = min(int(record["calls"]), LARGEST), float(record["squared_ticks"])
        extremes = [
            int(record[key]) * spool.tick_s for key in ("least_ticks", "most_ticks") if calls
        ]
        total_s = int(record["ticks"]) * spool.tick_s
        squared_s = squared * spool.tick_s**2 if math.isfinite(squared) else 0.0
        if began := int(record["began_ticks"]):
            open_s = max(0, process["ended_ns"] - spool.unix_ns(spool.instant(began))) / 1e9
            total_s, squared_s = total_s + open_s, squared_s + open_s**2
            extremes.append(open_s)
        grown = max(-LARGEST, min(int(record["grown_bytes"]), LARGEST))
        rows[number] = {
            "process": process["process"],
            "path": [*(parent["path"] if parent else []), name],
            "calls": calls + bool(began),
            "unfinished": int(bool(began)),
            "total_wall_s": total_s,
            "self_wall_s": total_s,
            "least_s": min(extremes),
            "most_s": max(extremes),
            "squared_s": squared_s,
        } | dict.fromkeys(
            ("grown_bytes", "self_grown_bytes"), grown if process["heap_mode"] else None
        )
        if parent:
            parent["self_wall_s"] = max(0.0, parent["self_wall_s"] - total_s)
        if parent and process["heap_mode"]:
            # What an open call has grown by is known only from the calls inside it.
            key, sign = (
                ("grown_bytes", 1)
                if parent["calls"] == parent["unfinished"]
                else ("self_grown_bytes", -1)
            )
            parent[key] = max(-LARGEST, min(parent[key] + sign * grown, LARGEST))
    return list(rows.values())
