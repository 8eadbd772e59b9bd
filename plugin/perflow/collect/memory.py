"""From one spool: its process's size over time."""

import numpy as np
import pyarrow as pa

from perflow.collect.calls import LARGEST
from perflow.collect.spool import Spool
from perflow.store.schema import NODE_TABLES, from_arrays


def footprint_table(spool: Spool, process: int) -> pa.Table:
    readings = spool.table("footprint")
    times = readings["time_ns"]
    readings = readings.compress((times >= spool.facts["started_ns"]) & (times < 1 << 62))
    arrays = {
        name: readings[name].clip(0, LARGEST).astype(np.int64)
        for name in ("resident_bytes", "most_resident_bytes", "virtual_bytes")
    }
    arrays["time_us"] = (readings["time_ns"].astype(np.int64) + spool.facts["epoch_ns"]) // 1000
    return from_arrays(NODE_TABLES["footprint"], len(readings), arrays | {"process": process})
