"""`perflow trace analyze`: from a path to the results of each tool."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perflow.store.paths import UserFolder
from perflow.trace.engine import Pass, Tallies
from perflow.trace.files import app_name, thread_files
from perflow.trace.misses import Cache, cache_of
from perflow.trace.modules import Module, read_process
from perflow.trace.places import Namer
from perflow.trace.records import ARCHITECTURES, FILTERED
from perflow.trace.results import Counts, Reuse, Schedule, counts_of, reuse_of, schedule_of
from perflow.trace.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Analysis:
    """`command` is the traced program's, or only its name. A tool not asked for is None."""

    path: Path
    command: list[str]
    architecture: str | None
    started_ns: int
    tallies: Tallies
    counts: Counts | None
    reuse: Reuse | None
    cache: Cache | None
    schedule: Schedule | None

    @property
    def records(self) -> int:
        return sum(thread["records"] for thread in self.tallies.threads)


def _warn(tallies: Tallies) -> None:
    seen: dict[tuple[int, int], Path] = {}
    for file, thread in zip(tallies.files, tallies.threads, strict=True):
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
    path: Path, settings: Settings, own: UserFolder, binaries: Sequence[Module] = ()
) -> Analysis:
    started_ns, files = time.time_ns(), thread_files(path)
    tallies = Pass(files, settings).run()
    _warn(tallies)
    folder, first, tools = files[0].parent, tallies.threads[0], settings.tools
    process = read_process(folder, first["pid"])
    return Analysis(
        path,
        process.command if process else [app_name(files)],
        next((name for name, flag in ARCHITECTURES.items() if first["file_type"] & flag), None),
        started_ns,
        tallies,
        counts_of(tallies) if "counts" in tools else None,
        reuse_of(tallies) if "reuse" in tools else None,
        cache_of(tallies, Namer(own, folder, binaries)) if "cache" in tools else None,
        schedule_of(tallies) if "schedule" in tools else None,
    )
