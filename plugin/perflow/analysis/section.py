"""The base class of a source's section in a run's report."""

from dataclasses import dataclass

from perflow.analysis.runs import Run

# The metadata of a field whose own fields or items stand in its place in JSON.
FLATTENED = {"flattened": True}


@dataclass(frozen=True)
class ReportSection:
    """A source's subclass has its rows as fields, which become keys of the report's JSON."""

    def notes(self, run: Run) -> list[str]:
        """What a reader must know before trusting them."""
        return []
