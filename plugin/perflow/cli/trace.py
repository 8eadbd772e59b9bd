import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from perflow.cli.messages import end_progress, tell
from perflow.cli.options import (
    RUN_HELP,
    RUNS_A_COMMAND,
    Command,
    Count,
    format_option,
    open_runs,
    top_option,
)
from perflow.errors import UsageError
from perflow.trace.settings import (
    MOST_WORKERS,
    AnalysisSettings,
    Geometry,
    parse_caches,
    parse_tools,
)

_WORKERS = click.IntRange(1, MOST_WORKERS)
_MOST = 10**15


@click.group("trace")
def command() -> None:
    """Record and analyze memory traces.

    \b
    perflow trace record -o app.trace -- ./app
    perflow trace analyze app.trace --tool cache --tool reuse
    """


def _cache_option(name: str, default: Geometry, text: str) -> Callable[[Command], Command]:
    shown = f"{default.size_bytes >> 10}K,{default.ways}"
    return click.option(name, default=shown, show_default=True, metavar="SIZE,WAYS", help=text)


def _core_option(name: str, kind: Any, metavar: str, text: str) -> Callable[[Command], Command]:
    default = getattr(AnalysisSettings, name.removeprefix("--").replace("-", "_"))
    return click.option(name, type=kind, metavar=metavar, help=f"{text}  [default: {default}]")


def _settings(
    tools: tuple[str, ...], cores: int | None, workers: int | None, options: dict[str, Any]
) -> AnalysisSettings:
    texts = {name: options.pop(name) for name in ("l1i", "l1d", "ll")}
    caches, line_bytes = parse_caches(texts, options.pop("line_size"))
    of_cores: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if cores and workers not in (None, cores):
        raise UsageError("--cores has one worker for each core. Leave out --workers.")
    settings = AnalysisSettings(
        parse_tools(tools),
        cores or workers or min(len(os.sched_getaffinity(0)), MOST_WORKERS),
        on_cores=bool(cores),
        line_bytes=line_bytes,
        l1i=caches["l1i"],
        l1d=caches["l1d"],
        ll=caches["ll"],
        **of_cores,
    )
    if of_cores and not cores:
        tell(f"--{min(of_cores).replace('_', '-')} has no effect without --cores.")
    return settings


@command.command("analyze")
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--tool",
    "tools",
    multiple=True,
    metavar="TOOL",
    help="counts, reuse, cache, schedule or all. Repeat it, or use commas.  [default: counts]",
)
@click.option(
    "-j",
    "--workers",
    "--jobs",
    type=_WORKERS,
    metavar="N",
    help="How many take whole threads.  [default: one for each CPU]",
)
@click.option(
    "--cores", type=_WORKERS, metavar="N", help="Schedule the threads on N simulated cores instead."
)
@_core_option("--quantum", Count(1, _MOST), "N", "A thread's turn, in instructions.")
@_core_option(
    "--max-load-imbalance", float, "R", "A core at R times the slowest waits. 0 turns it off."
)
@_core_option("--block-threshold-us", Count(0, _MOST), "N", "A system call this long blocks.")
@_core_option("--block-scale", Count(0, 10**6), "N", "Instructions for a microsecond of blocking.")
@_core_option("--max-block", Count(0, 10**10), "N", "The longest block, in instructions.")
@_cache_option("--l1i", AnalysisSettings.l1i, "Each core's instruction cache.")
@_cache_option("--l1d", AnalysisSettings.l1d, "Each core's data cache.")
@_cache_option("--ll", AnalysisSettings.ll, "The shared last level.")
@click.option(
    "--line-size",
    type=int,
    metavar="BYTES",
    help=f"For cache and reuse.  [default: {AnalysisSettings.line_bytes}]",
)
@click.option(
    "--binary",
    "binaries",
    multiple=True,
    metavar="FILE[@ADDRESS]",
    help="A traced binary and where it was loaded, if the trace does not say.",
)
@click.option("--tag", metavar="TEXT", help="A label to select the run by.")
@click.option("--no-store", is_flag=True, help="Only print the results.")
@top_option(10, "How many rows in each table.")
@format_option
def analyze_command(
    path: Path,
    tools: tuple[str, ...],
    workers: int | None,
    cores: int | None,
    binaries: tuple[str, ...],
    tag: str | None,
    no_store: bool,
    top: int,
    output: str,
    **options: Any,
) -> None:
    """Analyze a trace in one pass, and store the results as a run.

    PATH is a thread's file or a folder of them, in the format of DynamoRIO's drmemtrace: raw, gzip
    or zip.
    """
    from perflow.grammar import MAX_TAG_BYTES
    from perflow.store.paths import Store

    settings, tag = _settings(tools, cores, workers, options), (tag or "").strip() or None
    if output == "csv" and len(settings.tools) > 1:
        raise UsageError("CSV holds one tool's table. Ask for one tool, or for --format json.")
    if len(os.fsencode(tag or "")) > MAX_TAG_BYTES:
        raise UsageError(f"a tag takes {MAX_TAG_BYTES} bytes at most. Shorten it.")

    from perflow.render.trace import print_analysis
    from perflow.trace.analyze import analyze
    from perflow.trace.modules import given_module

    own, run_id = Store.locate().own, None
    analysis, traced = analyze(path, settings, own, [given_module(each) for each in binaries])
    try:
        if not no_store:
            from perflow.trace.store import store_analysis

            run_id = store_analysis(own, analysis, traced, tag)
    finally:  # a store that is full must not lose an hour's results
        end_progress()
        print_analysis(analysis, run_id, output, top)
        sys.stdout.flush()
    if run_id:
        tell(f"stored as run {run_id}, for `perflow trace report` and `perflow sql`.")


@command.command("report", epilog=RUN_HELP)
@click.argument("selector", default="last", metavar="[RUN]")
@top_option(10, "How many rows in each table.")
@format_option
def report_command(selector: str, top: int, output: str) -> None:
    """Show a stored analysis again."""
    from perflow.analysis.runs import only_run
    from perflow.render.trace import print_analysis
    from perflow.trace.stored import stored_analysis

    store, (runs,) = open_runs(selector)
    run = only_run(selector, runs)
    analysis = stored_analysis(store, run)
    if output == "csv" and len(analysis.tallies.settings.tools) > 1:
        raise UsageError("CSV holds one tool's table. Use --format json, or `perflow sql`.")
    print_analysis(analysis, run.run_id, output, top)


@command.command("record", context_settings=RUNS_A_COMMAND)
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where the threads' files go.",
)
@click.option(
    "--max-records",
    "--limit",
    type=Count(1, _MOST),
    default=100_000_000,
    show_default=True,
    metavar="N",
    help="End the program after so many instructions, loads and stores.",
)
@click.option(
    "--skip-records",
    type=Count(0, _MOST),
    default=0,
    metavar="N",
    help="Leave out the first so many, such as the start-up.",
)
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def record_command(
    folder: Path, max_records: int, skip_records: int, words: tuple[str, ...]
) -> None:
    """Trace a program's threads with Valgrind's Lackey.

    It writes about a million records a second.
    """
    from perflow.text import plural
    from perflow.trace.record import record

    made = record(folder, list(words), skip_records, max_records)
    if made.is_cut:
        tell("the trace stops at its limit, and so does the program. --max-records raises it.")
    tell(
        f"recorded {plural(made.records, 'record')} of {plural(made.threads, 'thread')}. "
        f"See `perflow trace analyze {shlex.quote(str(made.folder))} --tool all`."
    )
    sys.exit(made.exit_code)
