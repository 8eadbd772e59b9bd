"""Merges the nodes' lists of probes: one has run if it ran on any node."""

from perflow.model.coverage import Coverage
from perflow.process.context import NodeContext, RunContext, Summarizer


class ProbeSummarizer(Summarizer):
    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._coverage = Coverage()

    def add_node(self, node: NodeContext) -> None:
        self._coverage.add(node.file.rows("instrumented"))

    def finish(self) -> None:
        self.run.out.add_rows("instrumented", self._coverage.rows())


SUMMARIZER = ProbeSummarizer
