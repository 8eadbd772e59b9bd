"""Collects the readings of a process's size over time."""

import numpy as np
import pyarrow as pa

from perflow.collect.spool import LARGEST, Spool
from perflow.store.schema import from_arrays
from perflow.tables.catalog import NODE_TABLES


def footprint_table(spool: Spool, process: int) -> pa.Table:
    readings = spool.table("footprint")
    times = readings["time_ns"]
    readings = readings.compress((times >= spool.facts["started_ns"]) & (times < 1 << 62))
    names = ["resident_bytes", "most_resident_bytes", "virtual_bytes"]
    names += ["heap_bytes", "most_heap_bytes"] if spool.facts["heap_mode"] else []
    arrays = {name: readings[name].clip(0, LARGEST).astype(np.int64) for name in names}
    arrays["time_us"] = (readings["time_ns"].astype(np.int64) + spool.facts["epoch_ns"]) // 1000
    return from_arrays(NODE_TABLES["footprint"], len(readings), arrays | {"process": process})
