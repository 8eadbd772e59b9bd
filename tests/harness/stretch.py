"""Turns a brief process's spool into that of another rank of a very long job."""

import numpy as np

from perflow.collect.spool import open_spool
from perflow.model.spool_layout import RECORDS

# Each section's name, and its struct where that has another.
SECTIONS = {"process": "process", "threads": "thread_record", "samples": "sample"} | {
    name: name for name in ("activity", "mpi_row", "mpi_event", "mpi_windows", "footprint", "wall")
}


class StretchedSpool:
    """All times are 2**bits as long. `origin_ns` is a Unix time that stays, before the process."""

    def __init__(self, path, bits, origin_ns):
        self.content = bytearray(path.read_bytes())
        with open_spool(path) as spool:
            self.sections = {name: self._view(spool, name) for name in SECTIONS}
            started_ns, epoch_ns = spool.facts["started_ns"], spool.facts["epoch_ns"]
        start = origin_ns - epoch_ns
        for records in self.sections.values():
            for name in records.dtype.names:
                is_time = name.endswith(("_ns", "ticks", "_us"))
                if is_time and name not in ("epoch_ns", "tick_ns", "squared_ticks"):
                    old = records[name].astype(np.int64)
                    is_instant = old > started_ns - 10**8
                    new = np.where(is_instant, 1 + ((old - start) << bits), old << bits)
                    records[name] = np.where(old > 1, new, old)
        self.sections["mpi_row"]["squared_ticks"] *= 4.0**bits
        self.sections["mpi_windows"]["period_bits"] += bits
        # A period starts at a multiple of its length, in Unix time.
        self.sections["process"]["epoch_ns"] = (origin_ns >> 50 << 50) - 1
        self.rank = int(self.sections["process"]["world_rank"][0])

    def _view(self, spool, name):
        section = spool.section(name.upper())
        shape, record = section.count, RECORDS[SECTIONS[name]]
        return np.ndarray(shape, record, self.content, section.offset, section.record_size)

    def write_as(self, rank, ranks, path):
        """Its peers move with it, so each copy of a pair talks only within itself."""
        shift, self.rank = rank - self.rank, rank
        facts = self.sections["process"]
        facts["mpi_rank"] = facts["world_rank"] = rank
        facts["mpi_size"] = facts["world_size"] = ranks
        facts["pid"] = 1000 + rank
        for name in ("mpi_row", "mpi_event"):
            peers = self.sections[name]["peer"]
            peers[peers >= 0] += shift
        path.write_bytes(self.content)
