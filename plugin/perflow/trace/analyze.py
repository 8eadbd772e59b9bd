"""`perflow trace analyze`: from a path to the results of each tool."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perflow.store.paths import UserFolder
from perflow.trace.engine import Pass, Tallies
from perflow.trace.files import app_name, thread_files
from perflow.trace.misses import Cache, InstructionMisses, cache_of, named_misses
from perflow.trace.modules import Module, read_process
from perflow.trace.records import ARCHITECTURES, FILTERED
from perflow.trace.results import Counts, Reuse, Schedule, counts_of, reuse_of, schedule_of
from perflow.trace.settings import AnalysisSettings
from perflow.trace.source_locations import Namer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Analysis:
    """A tool that was not asked for is None."""

    path: Path
    architecture: str | None
    tallies: Tallies
    counts: Counts | None
    reuse: Reuse | None
    cache: Cache | None
    schedule: Schedule | None

    @classmethod
    def of(
        cls, path: Path, architecture: str | None, tallies: Tallies, misses: list[InstructionMisses]
    ) -> "Analysis":
        tools = tallies.settings.tools
        return cls(
            path,
            architecture,
            tallies,
            counts_of(tallies) if "counts" in tools else None,
            reuse_of(tallies) if "reuse" in tools else None,
            cache_of(tallies, misses) if "cache" in tools else None,
            schedule_of(tallies) if "schedule" in tools else None,
        )

    @property
    def records(self) -> int:
        return sum(thread["records"] for thread in self.tallies.threads)


def _warn(files: list[Path], tallies: Tallies) -> None:
    seen: dict[tuple[int, int], Path] = {}
    for file, thread in zip(files, tallies.threads, strict=True):
        if (first := seen.setdefault((thread["pid"], thread["tid"]), file)) != file:
            logger.warning(
                "%s and %s have one thread id, and count as two threads. If one is a copy, "
                "move it away.",
                first,
                file,
            )
            break
    if any(thread["file_type"] & FILTERED for thread in tallies.threads):
        logger.warning("this trace was filtered, so the results are of what its filter let pass.")


def analyze(
    path: Path, settings: AnalysisSettings, own: UserFolder, binaries: Sequence[Module] = ()
) -> tuple[Analysis, list[str]]:
    """Also returns the traced program's command, or only its name."""
    files = thread_files(path)
    tallies = (done := Pass(files, settings)).run()
    _warn(files, tallies)
    folder, first = files[0].parent, tallies.threads[0]
    misses = named_misses(done.sites, Namer(own, folder, binaries)) if len(done.sites) else []
    architecture = next(
        (name for name, flag in ARCHITECTURES.items() if first["file_type"] & flag), None
    )
    process = read_process(folder, first["pid"])
    command = process.command if process else [app_name(files)]
    return Analysis.of(path.absolute(), architecture, tallies, misses), command
