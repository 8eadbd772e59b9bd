import dataclasses
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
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
    TOOLS,
    AnalysisSettings,
    Extent,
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
    perflow trace analyze --tool sharing -- ./app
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


_EXTENT_OPTIONS = (
    click.option(
        "--max-records",
        "--limit",
        "most_records",
        type=Count(1, _MOST),
        metavar="N",
        help=f"Trace so many instructions, loads and stores.  [default: {Extent.most_records}]",
    ),
    click.option(
        "--stop-at-limit",
        "stops_at_limit",
        flag_value=True,
        default=None,
        help="Then end the program too, and exit with 0.",
    ),
    click.option(
        "--skip-records",
        "skipped_records",
        type=Count(0, _MOST),
        metavar="N",
        help="Leave out the first so many, such as the start-up.",
    ),
    click.option("--region", metavar="NAME", help="Only inside this region, marked by perflow.h."),
    click.option(
        "--no-children",
        "has_children",
        flag_value=False,
        default=None,
        help="Only the first process, up to its first exec. It is three times as fast.",
    ),
)


def _extent_options(function: Command) -> Command:
    for option in reversed(_EXTENT_OPTIONS):
        function = option(function)
    return function


def _extent(options: dict[str, Any]) -> Extent:
    """Takes its own out of `options`."""
    given = {field.name: options.pop(field.name) for field in dataclasses.fields(Extent)}
    if given["region"] == "":
        raise UsageError("--region is empty. Give the name that perflow_region_begin has.")
    return Extent(**{name: value for name, value in given.items() if value is not None})


class _PathOrCommand(click.Command):
    """Notes whether `--` was there, which click forgets."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["has_dashes"] = "--" in args
        return super().parse_args(ctx, args)


def _trace_path(words: tuple[str, ...]) -> Path | None:
    """None if the words are a command. A path may follow `--` too."""
    from perflow.trace.files import is_trace_or_folder

    has_dashes = click.get_current_context().meta["has_dashes"]
    if len(words) == 1 and (not has_dashes or is_trace_or_folder(Path(words[0]))):
        return Path(words[0])
    if not has_dashes:
        raise UsageError("give one trace. To analyze a program as it runs, put -- before it.")
    return None


@contextmanager
def _output_on_stderr() -> Iterator[None]:
    """So that ours can be parsed, whatever the program prints."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


@command.command("analyze", cls=_PathOrCommand)
@click.argument("words", nargs=-1, required=True, metavar="PATH | -- COMMAND...")
@click.option(
    "--tool",
    "tools",
    multiple=True,
    metavar="TOOL",
    help=f"{', '.join(TOOLS)} or all. Repeat it, or use commas.  [default: counts]",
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
    help=f"For cache, reuse and sharing.  [default: {AnalysisSettings.line_bytes}]",
)
@click.option(
    "--binary",
    "binaries",
    multiple=True,
    metavar="FILE[@ADDRESS]",
    help="A traced binary and where it was loaded, if the trace does not say.",
)
@_extent_options
@click.option("--tag", metavar="TEXT", help="A label to select the run by.")
@click.option("--no-store", is_flag=True, help="Only print the results.")
@top_option(10, "How many rows in each table.")
@format_option
def analyze_command(
    words: tuple[str, ...],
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
    or zip. A COMMAND is analyzed as it runs, with no trace on disk.
    """
    from perflow.grammar import MAX_TAG_BYTES
    from perflow.store.paths import Store

    extent, path = _extent(options), _trace_path(words)
    settings, tag = _settings(tools, cores, workers, options), (tag or "").strip() or None
    if path and extent != Extent():
        raise UsageError(
            f"{path} is recorded already. --max-records and its like are for `trace record`."
        )
    if cores and not path:
        raise UsageError("--cores needs all threads from the start. Record the trace first.")
    if output == "csv" and len(settings.tools) > 1:
        raise UsageError("CSV holds one tool's table. Ask for one tool, or for --format json.")
    if len(os.fsencode(tag or "")) > MAX_TAG_BYTES:
        raise UsageError(f"a tag takes {MAX_TAG_BYTES} bytes at most. Shorten it.")

    from perflow.render.trace import print_analysis
    from perflow.trace.analyze import analyze
    from perflow.trace.modules import given_module

    own, run_id, code = Store.locate().own, None, 0
    modules = [given_module(each) for each in binaries]
    if path:
        analysis = analyze(path, settings, own, modules)
    else:
        from perflow.trace.live import analyze_live

        with nullcontext() if output == "table" else _output_on_stderr():
            analysis, code = analyze_live(list(words), settings, extent, own, modules)
    try:
        if not no_store:
            from perflow.trace.store import store_analysis

            run_id = store_analysis(own, analysis, tag)
    finally:  # a store that is full must not lose an hour's results
        end_progress()
        print_analysis(analysis, run_id, output, top)
        sys.stdout.flush()
    if run_id:
        tell(f"stored as run {run_id}, for `perflow trace report` and `perflow sql`.")
    sys.exit(code)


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
@_extent_options
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def record_command(folder: Path, words: tuple[str, ...], **options: Any) -> None:
    """Trace a program's threads and children with Valgrind's Lackey.

    It writes about a million records a second.
    """
    from perflow.text import plural
    from perflow.trace.record import record

    made = record(folder, list(words), _extent(options))
    tell(
        f"recorded {plural(made.records, 'record')} of {plural(made.threads, 'thread')}. "
        f"See `perflow trace analyze {shlex.quote(str(made.folder))} --tool all`."
    )
    sys.exit(made.exit_code)
