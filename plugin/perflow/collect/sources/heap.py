"""Collects a process's allocations by call path, snapshots of its heap, and sampled accesses."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from perflow.collect.accesses import access_table
from perflow.collect.context import Collector, ProcessSpool
from perflow.collect.frames import SpoolPaths
from perflow.collect.spool import LARGEST, Records, Spool
from perflow.store.schema import Row, from_arrays
from perflow.tables.catalog import NODE_TABLES

SNAPSHOT_FILES = "snapshot-*.json"

# A site keeps growing if it reached new heights this often, over this part of its process's life,
# until near the end, and did not have most of it from the start.
_RISES, _SPAN, _UNTIL, _MEAN_DELAY = 5, 0.4, 0.7, 0.25


def _bounded(values: Records) -> Records:
    return values.clip(0, LARGEST).astype(np.int64)


def _growth(spool: Spool, sites: Records, process: Row) -> object:
    """Bytes a second, for the sites that keep growing."""
    life_s = max(1, process["ended_ns"] - process["started_ns"]) / 1e9
    anchor_s = (spool.unix_ns(spool.facts["anchor_ns"]) - process["started_ns"]) / 1e9
    first_s, risen_s = (
        anchor_s + (sites[name].astype(np.float64) - spool.facts["anchor_ticks"]) * spool.tick_s
        for name in ("first_ticks", "risen_ticks")
    )
    span_s, most = (risen_s - first_s).clip(1e-9), sites["most_bytes"].astype(np.float64).clip(1)
    with np.errstate(all="ignore"):
        grows = (
            (sites["rises"] >= _RISES) & (span_s >= _SPAN * life_s) & (risen_s >= _UNTIL * life_s)
        )
        grows &= sites["risen_byte_ticks"] * spool.tick_s / most >= _MEAN_DELAY * span_s
    return pa.array(most / span_s, mask=~grows)


def _site_table(spool: Spool, paths: SpoolPaths, process: Row) -> pa.Table:
    sites = spool.table("heap_site")
    numbers = np.flatnonzero(sites["allocations"] > 0)
    sites = sites[numbers]
    has_changed = sites["peaks"] == spool.facts["heap_peaks"]
    arrays: Row = {
        "process": process["process"],
        "site_id": numbers + 1,
        "frame": [paths.node(path) for path in sites["path"].tolist()],
        "kind": np.where(sites["is_mapping"], "mmap", "heap"),
        "allocated_bytes": _bounded(sites["allocated_bytes"]),
        "peak_bytes": _bounded(np.where(has_changed, sites["peak_bytes"], sites["live_bytes"])),
        "leaked_bytes": _bounded(sites["live_bytes"]),
        "most_bytes": _bounded(sites["most_bytes"]),
        "growth_bytes_per_s": _growth(spool, sites, process),
    }
    counts = {"allocations": "allocations", "leaked_blocks": "live_blocks"}
    for column, field in (counts | {"brief_allocations": "brief_allocations"}).items():
        arrays[column] = _bounded(np.rint(np.nan_to_num(sites[field])))
    return from_arrays(NODE_TABLES["heap_site"], len(sites), arrays)


_Snapshot = tuple[int, str, list[tuple[int, int]]]  # its Unix time and name; sites and their bytes


def _marked(spool: Spool) -> Iterator[_Snapshot]:
    records = spool.table("heap_share")
    heads = np.flatnonzero(records["site"] == 0).tolist()
    for start, end in zip(heads, [*heads[1:], len(records)], strict=False):
        if name := spool.text(int(records["name"][start])):
            own = records[start + 1 : end]
            shares = list(zip(own["site"].tolist(), own["value"].tolist(), strict=True))
            yield spool.unix_ns(int(records["value"][start])), name, shares


@lru_cache(maxsize=1)
def _taken_from_outside(folder: Path) -> dict[str, list[_Snapshot]]:
    """By the name of the spool file."""
    found: dict[str, list[_Snapshot]] = {}
    for path in folder.glob(SNAPSHOT_FILES):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            saved = json.loads(path.read_bytes())
            for file, shares in saved["shares"].items():
                pairs = [(int(site), int(held)) for site, held in shares]
                found.setdefault(file, []).append(
                    (int(saved["time_ns"]), str(saved["name"]), pairs)
                )
    return found


def _snapshot_rows(spool: Spool, process: int) -> list[Row]:
    """A snapshot of an empty heap has one row, with no site."""
    outside = _taken_from_outside(spool.path.parent).get(spool.path.name, [])
    return [
        {"process": process, "snapshot": number, "name": name, "time_us": time_ns // 1000}
        | {"site_id": site % 2**31 or None, "bytes": min(held, LARGEST)}
        for number, (time_ns, name, shares) in enumerate(sorted([*_marked(spool), *outside]), 1)
        for site, held in shares or [(0, 0)]
    ]


class HeapCollector(Collector):
    SECTIONS = ("HEAP_SITE", "HEAP_SHARE")

    def add_process(self, process: ProcessSpool) -> None:
        spool = process.spool
        if process.row["heap_mode"]:
            self.out.add("heap_site", _site_table(spool, process.paths, process.row))
            self.out.add_rows("heap_share", _snapshot_rows(spool, process.number))
        if spool.section("ACCESS").count:
            self.out.add("access", access_table(spool, process.paths, process.number))


COLLECTOR = HeapCollector
