"""`perflow trace analyze`: from a path to the results of each tool."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from perflow.store.paths import UserFolder
from perflow.trace.engine import Pass
from perflow.trace.executions import (
    Branch,
    Branches,
    FunctionOpcode,
    Opcodes,
    branches_of,
    conditional_branches,
    executed_instructions,
    function_opcodes,
    opcodes_of,
)
from perflow.trace.files import app_name, thread_files
from perflow.trace.misses import Cache, InstructionMisses, cache_of, named_misses
from perflow.trace.modules import Module, listed_modules, read_process
from perflow.trace.records import ARCHITECTURES, FILTERED
from perflow.trace.results import Counts, Reuse, Schedule, counts_of, reuse_of, schedule_of
from perflow.trace.settings import AnalysisSettings
from perflow.trace.sharing import SharedUse, Sharing, shared_uses, sharing_of
from perflow.trace.source_locations import Namer
from perflow.trace.tallies import Sites, Tallies

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Traced:
    """A program that was analyzed as it ran has no `path`, and may be any `rank`."""

    path: Path | None
    command: list[str]
    rank: int = 0


@dataclass(frozen=True)
class NamedRows:
    """What the tools found in the program's code, as it is stored."""

    misses: list[InstructionMisses]
    opcodes: list[FunctionOpcode]
    branches: list[Branch]
    uses: list[SharedUse]


@dataclass(frozen=True)
class Analysis:
    """A tool that was not asked for is None."""

    traced: Traced
    architecture: str | None
    tallies: Tallies
    rows: NamedRows
    counts: Counts | None
    reuse: Reuse | None
    cache: Cache | None
    schedule: Schedule | None
    opcodes: Opcodes | None
    branches: Branches | None
    sharing: Sharing | None

    @classmethod
    def of(
        cls, traced: Traced, architecture: str | None, tallies: Tallies, rows: NamedRows
    ) -> "Analysis":
        tools = tallies.settings.tools
        return cls(
            traced,
            architecture,
            tallies,
            rows,
            counts_of(tallies) if "counts" in tools else None,
            reuse_of(tallies) if "reuse" in tools else None,
            cache_of(tallies, rows.misses) if "cache" in tools else None,
            schedule_of(tallies) if "schedule" in tools else None,
            opcodes_of(rows.opcodes) if "opcodes" in tools else None,
            branches_of(rows.branches) if "branches" in tools else None,
            sharing_of(rows.uses, tallies.settings.line_bytes) if "sharing" in tools else None,
        )

    @property
    def records(self) -> int:
        return sum(thread["records"] for thread in self.tallies.threads)


def named_analysis(traced: Traced, tallies: Tallies, sites: Sites, namer: Namer) -> Analysis:
    settings, file_type = tallies.settings, tallies.threads[0]["file_type"]
    architecture = next((name for name, flag in ARCHITECTURES.items() if file_type & flag), None)
    executed = executed_instructions(sites.instructions, architecture, namer)
    rows = NamedRows(
        named_misses(sites.misses, namer) if len(sites.misses) else [],
        function_opcodes(executed) if "opcodes" in settings.tools else [],
        conditional_branches(executed) if "branches" in settings.tools else [],
        shared_uses(sites.uses, settings.line_bytes, namer),
    )
    return Analysis.of(traced, architecture, tallies, rows)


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
) -> Analysis:
    files = thread_files(path)
    tallies = (done := Pass(files, settings)).run()
    _warn(files, tallies)
    folder = files[0].parent
    process_of, listed = (
        cache(partial(read_process, folder)),
        cache(partial(listed_modules, folder)),
    )

    def modules_of(pid: int) -> list[Module]:
        return process.modules if (process := process_of(pid)) else listed()

    first = process_of(tallies.threads[0]["pid"])
    traced = Traced(path.absolute(), first.command if first else [app_name(files)])
    with Namer(own, modules_of, binaries) as namer:
        return named_analysis(traced, tallies, done.sites, namer)
