"""The interface of a source's collector, which turns spools into tables of a node file."""

from dataclasses import dataclass
from typing import ClassVar

from perflow.collect.frames import SpoolPaths
from perflow.collect.probe_catalog import Probes
from perflow.collect.spool import Spool
from perflow.store.nodefile import NodeWriter
from perflow.store.schema import Row


@dataclass(frozen=True)
class ProcessSpool:
    spool: Spool
    row: Row  # its row of `process`, which is written after all spools are read
    launch: str | None  # names the mpirun that started it
    paths: SpoolPaths
    probes: Probes

    @property
    def number(self) -> int:
        """For the column `process`."""
        return int(self.row["process"])


class Collector:
    """One is made for each node file. A spool may hold anything, since its job can write to it."""

    # The spool's sections whose lost records count in `runs.lost_records`.
    SECTIONS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, out: NodeWriter) -> None:
        self.out = out

    def add_process(self, process: ProcessSpool) -> None:
        """Called for each spool, after its samples."""

    def finish(self) -> None:
        """Called after the last."""
