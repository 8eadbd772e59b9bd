"""`perflow trace analyze -- CMD`: a pass that is fed by the program as it runs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from perflow.errors import PerFlowError
from perflow.store.paths import UserFolder
from perflow.store.secrets import mask_arguments
from perflow.trace import native
from perflow.trace.analyze import Analysis, Traced, named_analysis
from perflow.trace.files import MOST_THREADS
from perflow.trace.modules import Module
from perflow.trace.programs import Recording
from perflow.trace.records import RECORD
from perflow.trace.settings import AnalysisSettings, Extent
from perflow.trace.source_locations import Namer
from perflow.trace.tallies import NO_MEMORY, create_pass, read_sites, read_tallies, read_totals
from perflow.trace.valgrind import check_traceable, rank_among_several, run_traced


@dataclass(frozen=True)
class _ThreadFeed:
    analysis: int
    thread: int

    def write(self, data: bytes) -> None:
        feed = native.library().perflow_trace_feed
        if not feed(self.analysis, self.thread, data, len(data) // RECORD.size):
            raise PerFlowError(NO_MEMORY)

    def close(self) -> None:
        """Its footer has ended it."""


def analyze_live(
    command: list[str],
    settings: AnalysisSettings,
    extent: Extent,
    own: UserFolder,
    binaries: Sequence[Module],
) -> tuple[Analysis, int]:
    """Also returns the command's exit code."""
    check_traceable(command, "analyze")
    settings, began = replace(settings, workers=1), time.monotonic()
    analysis, file_names = create_pass(settings, MOST_THREADS), list[str]()

    def open_feed(file_name: str) -> _ThreadFeed:
        native.library().perflow_trace_add_thread(analysis)
        file_names.append(file_name)
        return _ThreadFeed(analysis, len(file_names) - 1)

    recording = Recording(mask_arguments(command), extent, open_feed)
    try:
        code = run_traced(command, recording)
        totals, sites = read_totals(analysis), read_sites(analysis, 1)
        # As they would be in a recorded trace.
        order = sorted(range(len(file_names)), key=file_names.__getitem__)
        tallies = read_tallies(analysis, settings, totals, order, time.monotonic() - began)
    finally:
        native.library().perflow_trace_free(analysis)
    traced = Traced(None, recording.command, rank_among_several() or 0)
    with Namer(own, lambda pid: recording.processes[pid].modules, binaries) as namer:
        return named_analysis(traced, tallies, sites, namer), code
