"""Collects an instrumented program's loops, and which of its probes ran."""

from perflow.collect.context import Collector, ProcessSpool
from perflow.model.coverage import Coverage
from perflow.store.nodefile import NodeWriter


class ProbeCollector(Collector):
    def __init__(self, out: NodeWriter) -> None:
        super().__init__(out)
        self._coverage = Coverage()

    def add_process(self, process: ProcessSpool) -> None:
        self.out.add_rows("loop", list(process.probes.loop_rows(process.number)))
        self._coverage.add(process.probes.coverage())

    def finish(self) -> None:
        self.out.add_rows("instrumented", self._coverage.rows())


COLLECTOR = ProbeCollector
