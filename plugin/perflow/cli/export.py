from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from perflow.cli.messages import tell
from perflow.cli.options import (
    INDEX,
    RUN_HELP,
    native_option,
    open_runs,
    redact_option,
    run_argument,
    time_option,
)
from perflow.errors import PerFlowError, UsageError

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import BinaryIO

    from perflow.analysis.query import Connection
    from perflow.analysis.regions import Instrumented
    from perflow.analysis.scope import Scope
    from perflow.analysis.stacks import Stacks

_PATH = click.Path(allow_dash=True, path_type=Path)
# What opens each.
_FORMATS = {
    "pprof": "go tool pprof",
    "folded": "flamegraph.pl --countname us",
    "speedscope": "speedscope",
    "callgrind": "kcachegrind",
    "chrome": "Perfetto",
    "hatchet": "hatchet.GraphFrame.from_literal",
    "memaxes": "MemAxes",
    "lcov": "genhtml",
    "perflow": "perflow import",
}


def _stack_writer(kind: str) -> Callable[[Stacks, BinaryIO], None]:
    from perflow.formats import callgrind, chrome, folded, hatchet, pprof, speedscope

    return {
        "callgrind": callgrind.write_callgrind,
        "chrome": chrome.write_chrome,
        "folded": folded.write_folded,
        "hatchet": hatchet.write_hatchet,
        "pprof": pprof.write_pprof,
        "speedscope": speedscope.write_speedscope,
    }[kind]


def _export_memaxes(store: Connection, scope: Scope, folder: Path) -> None:
    from perflow.analysis.accesses import sampled_accesses
    from perflow.collect.topology import topology
    from perflow.formats.psapi import write_memaxes

    if str(folder) == "-":
        raise UsageError("MemAxes opens a folder. Name one after -o.")
    found, accesses = sampled_accesses(store, scope)
    write_memaxes(accesses, found.topology or topology("unknown", found.cpus or [0]), folder)
    tell(f"wrote the folder {folder}, for MemAxes.")


def _coverage(store: Connection, run_id: str) -> tuple[list[Instrumented], list[Instrumented]]:
    from perflow.analysis.regions import coverage

    ran, idle = ([f for f in side if f.kind == "function"] for side in coverage(store, run_id))
    lineless = sum(not (each.file and each.line) for each in ran + idle)
    if lineless == len(ran + idle):
        raise PerFlowError(
            f"run {run_id} has no instrumented function with a source line. Build with -g, and run "
            "the copy that `perflow instrument --mode coverage` writes."
        )
    if lineless:
        tell(
            f"{lineless:,} of {len(ran + idle):,} functions have no source line, and are left out."
        )
    return ran, idle


@click.command("export", epilog=RUN_HELP)
@run_argument
@click.option(
    "--to",
    "kind",
    type=click.Choice(list(_FORMATS), case_sensitive=False),
    required=True,
    help="The format.",
)
@click.option("-o", "--output", "path", type=_PATH, required=True, help="A file, or -.")
@click.option("--rank", type=INDEX, metavar="N", help="One rank only.")
@click.option("--thread", type=INDEX, metavar="N", help="One thread of each process only.")
@time_option
@native_option
@redact_option
def command(
    selector: str,
    kind: str,
    path: Path,
    rank: int | None,
    thread: int | None,
    time: str | None,
    native: bool,
    redact: bool,
) -> None:
    """Write a run for another viewer, or with `--to perflow`, whole for a colleague."""
    from perflow.analysis.runs import only_run, refuse_trace
    from perflow.analysis.scope import Scope
    from perflow.analysis.stacks import Stacks
    from perflow.output import written

    if kind in ("perflow", "lcov") and (rank, thread) != (None, None):
        raise UsageError(f"--to {kind} writes a whole run. Leave out --rank and --thread.")
    if native and (kind in ("perflow", "chrome", "memaxes", "lcov") or time == "wall"):
        raise UsageError(
            "--native has only CPU time by stack. Leave it out, or use --to speedscope."
        )
    if kind in ("perflow", "pprof") and str(path) == "-" and sys.stdout.isatty():
        raise UsageError(f"{kind} is no text for a terminal. Name a file after -o.")
    store, (runs,) = open_runs(selector, redact=redact, native=native)
    run = only_run(selector, runs)
    if kind != "perflow":
        refuse_trace(store, run)
    if kind == "memaxes":
        return _export_memaxes(store, Scope(run.run_id, rank, thread), path)
    with written(path) as file:
        if kind == "perflow":
            from perflow.formats.bundle import write_bundle

            write_bundle(store, run, file)
        elif kind == "lcov":
            from perflow.formats.lcov import write_lcov

            write_lcov(*_coverage(store, run.run_id), file)
        else:
            _stack_writer(kind)(Stacks(store, run, Scope(run.run_id, rank, thread), time), file)
    if str(path) != "-":
        tell(f"wrote {path}, for {_FORMATS[kind]}.")
