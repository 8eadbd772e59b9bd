"""Collects a process's sampled memory accesses."""

import numpy as np
import pyarrow as pa

from perflow.collect.cache_levels import level_of
from perflow.collect.frames import SpoolPaths
from perflow.collect.labels import labels
from perflow.collect.spool import ADDRESS_BITS, Records, Spool
from perflow.model.spool_layout import CONSTANTS, RECORDS
from perflow.store.schema import Row, from_arrays
from perflow.tables.catalog import NODE_TABLES


def _in_binaries(spool: Spool, paths: SpoolPaths, accesses: Records) -> tuple[Records, Records]:
    """For each address in a binary's own data: the node's module, and the address in its file."""
    modules, offsets = np.zeros(len(accesses), np.int64), np.zeros(len(accesses), np.int64)
    for number, record in enumerate(spool.records("MODULES", RECORDS["module_record"]), 1):
        inside = accesses["address"] - record["bias"]  # which wraps round for a lower one
        is_its = (inside >= record["start"]) & (inside < record["end"])
        # A later library may have taken an unloaded one's place.
        is_its &= (modules == 0) | (accesses["time_ns"] >= record["found_ns"])
        if is_its.any():
            modules[is_its] = paths.data_module(number)
            offsets[is_its] = inside[is_its] % (1 << ADDRESS_BITS)
    return modules, offsets


def access_table(spool: Spool, paths: SpoolPaths, process: int) -> pa.Table:
    accesses = spool.table("access")
    times = accesses["time_ns"]
    accesses = accesses.compress((times >= spool.facts["started_ns"]) & (times < 1 << 62))
    leaves, leaf_index = np.unique(accesses["leaf"], return_inverse=True)
    owners, owner_index = np.unique(accesses["owner"], return_inverse=True)
    modules, offsets = _in_binaries(spool, paths, accesses)
    kinds = [accesses["owner"] > 0, accesses["is_on_stack"] > 0, modules > 0]
    arrays: Row = {name: accesses[name].astype(np.int64) % 2**31 for name in ("thread", "cpu")}
    arrays |= {
        "process": process,
        "time_us": (accesses["time_ns"].astype(np.int64) + spool.facts["epoch_ns"]) // 1000,
        "frame": np.array([paths.frame(0, leaf) for leaf in leaves.tolist()], np.int64)[leaf_index],
        "owner": np.array([paths.node(node) for node in owners.tolist()], np.int64)[owner_index],
        "ip": (accesses["leaf"] % (1 << ADDRESS_BITS)).astype(np.int64),
        "address": accesses["address"].astype(np.int64),
        "period": accesses["period"].astype(np.int64),
        "variable_kind": np.select(kinds, ["heap", "stack", "global"], "unknown"),
        "data_module": modules,
        "data_address": offsets,
    }
    if spool.facts["access_kind"] == CONSTANTS["ACCESS_LOAD"]:
        arrays["level"] = labels(accesses["source"], level_of)
        arrays["latency"] = accesses["latency"].astype(np.int64)
        arrays["data_source"] = accesses["source"].astype(np.int64)
    return from_arrays(NODE_TABLES["access"], len(accesses), arrays)
