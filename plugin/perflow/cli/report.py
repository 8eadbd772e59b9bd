from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from perflow.cli.messages import tell
from perflow.cli.options import (
    INDEX,
    RUN_HELP,
    check_html,
    format_option,
    html_option,
    native_option,
    open_runs,
    print_records,
    print_rows,
    redact_option,
    run_argument,
    time_option,
    top_option,
    write_page,
)
from perflow.errors import UsageError

if TYPE_CHECKING:
    from perflow.analysis.call_tree import CallTree
    from perflow.analysis.efficiency.result import Efficiency
    from perflow.analysis.query import Connection
    from perflow.analysis.report import Report
    from perflow.analysis.runs import Run
    from perflow.analysis.scope import Scope

# Of many runs, a table details only the longest. The overview above them covers the rest.
_MOST_DETAILED = 3


def _show_calls(run: Run, tree: CallTree, output: str) -> None:
    from perflow.analysis.call_tree import Call
    from perflow.render.data import print_json
    from perflow.render.report import print_calls

    if output == "table":
        print_calls(run, tree)
    elif output == "json":
        print_json(tree)
    else:
        print_records(output, Call, tree.calls)


def _show_breakdown(
    store: Connection, run: Run, scope: Scope, by: str, top: int, output: str
) -> None:
    from perflow.analysis.breakdown import ModuleTime, by_module, by_program
    from perflow.analysis.sources.observer import Program
    from perflow.render.breakdown import module_table
    from perflow.render.report import print_title
    from perflow.render.sources.observer import program_table
    from perflow.render.terminal import show

    if output != "table" and by == "module":
        print_records(output, ModuleTime, by_module(store, scope))
    elif output != "table":
        print_records(output, Program, by_program(store, scope))
    else:
        print_title(run, scope)
        show(
            module_table(by_module(store, scope), top)
            if by == "module"
            else program_table(by_program(store, scope)[:top])
        )


def _job_of(store: Connection, runs: list[Run]) -> tuple[list[Run], float | None]:
    """The first run's job, and its time outside any step if all of `runs` are in it."""
    from perflow.analysis.runs import runs_of_same_job, time_outside_steps_s

    job = runs_of_same_job(store, runs[0])
    return job, time_outside_steps_s(job) if set(runs) <= set(job) else None


def _show_memory(store: Connection, report: Report) -> None:
    from perflow.analysis.memory import build_memory
    from perflow.render.memory import print_memory
    from perflow.render.report import print_title

    print_title(report.run, report.scope)
    print_memory(build_memory(store, report.run, report.scope, 10, 1), 10)


def _show_trace(store: Connection, report: Report, top: int) -> None:
    from perflow.render.report import print_title
    from perflow.render.trace import print_analysis
    from perflow.trace.stored import stored_analysis

    print_title(report.run, report.scope)
    print_analysis(stored_analysis(store, report.run), report.run.run_id, "table", top)


def _show_table(
    store: Connection,
    selector: str,
    runs: list[Run],
    reports: list[Report],
    request: Efficiency | None,
    top: int,
) -> None:
    from perflow.analysis.runs import is_of_trace
    from perflow.render.report import print_overview, print_report
    from perflow.render.terminal import say

    job, outside_s = _job_of(store, runs)
    if len(runs) > 1:
        print_overview(selector, runs, outside_s, request)
    for report in reports:
        if len(runs) > 1:
            print()
        if report.run.is_sampled:
            print_report(report, request if len(runs) == 1 else None)
        elif is_of_trace(store, report.run):
            _show_trace(store, report, top)
        else:
            _show_memory(store, report)
    if len(reports) < len(runs):
        print()
        say(f"These are the {len(reports)} longest. `perflow report RUN` shows any other.")
    elif len(runs) == 1 and (siblings := sum(not run.only_launched for run in job)) > 1:
        print()
        say(f"This job has {siblings} runs: `perflow report {runs[0].job}` shows them together.")


def _show_data(
    store: Connection,
    runs: list[Run],
    reports: list[Report],
    request: Efficiency | None,
    output: str,
) -> None:
    from perflow.analysis.runs import is_of_trace
    from perflow.render.data import print_json

    if any(is_of_trace(store, run) for run in runs):
        tell(f"a trace's results come from `perflow trace report RUN --format {output}`.")
    if output == "csv":
        columns = ["function", "module", "category", "self_s", "total_s"]
        rows = (
            [r.run.run_id, *(getattr(f, name) for name in columns)]
            for r in reports
            for f in r.functions
        )
        print_rows(output, ["run_id", *columns], rows)
    else:
        _, outside_s = _job_of(store, runs)
        print_json({"outside_steps_s": outside_s, "efficiency": request, "reports": reports})


@click.command("report", epilog=RUN_HELP)
@run_argument
@click.option("--tree", is_flag=True, help="Show the call tree.")
@click.option("--callers", metavar="FUNCTION", help="Show who calls a function.")
@click.option(
    "--by",
    type=click.Choice(["module", "program"]),
    help="Show the time by library or package, or by program.",
)
@native_option
@time_option
@click.option("--rank", type=INDEX, metavar="N", help="Look at one rank only.")
@click.option(
    "--thread",
    type=INDEX,
    metavar="N",
    help="Look at one thread of each process; 0 is the main one.",
)
@top_option(10, "How many functions.")
@click.option(
    "--min-percent",
    type=click.FloatRange(0, 100),
    metavar="P",
    default=1.0,
    show_default=True,
    help="The smallest branch of a tree.",
)
@format_option
@html_option
@click.option("--source", is_flag=True, help="Put the text of the hottest lines in the page.")
@redact_option
def command(
    selector: str,
    tree: bool,
    callers: str | None,
    by: str | None,
    native: bool,
    time: str | None,
    rank: int | None,
    thread: int | None,
    top: int,
    min_percent: float,
    output: str,
    html: Path | None,
    source: bool,
    redact: bool,
) -> None:
    """Show where a run's time went, and what to try. RUN is `last` by default."""
    from perflow.analysis import call_tree
    from perflow.analysis.efficiency.result import request_of
    from perflow.analysis.report import build_report
    from perflow.analysis.runs import only_run, refuse_trace
    from perflow.analysis.scope import Scope

    if sum((tree, callers is not None, by is not None)) > 1:
        raise UsageError("--tree, --callers and --by are separate views. Ask for one at a time.")
    if by and (html or (by == "program" and (rank, thread) != (None, None))):
        raise UsageError("--by cannot go with --html, nor --by program with --rank or --thread.")
    if native and time == "wall":
        raise UsageError("--native has only CPU time. Leave out --time wall.")
    if time and not tree and callers is None:
        raise UsageError("--time is for --tree and --callers. Add one, or leave it out.")
    check_html(html, output)
    if html and (tree or callers is not None):
        raise UsageError("the page has the tree and the callers. Leave out --tree and --callers.")
    if source and (redact or not html):
        raise UsageError("--source needs --html, and cannot go with --redact.")
    store, (runs,) = open_runs(selector, redact=redact, native=native)
    if html or by or tree or callers is not None or thread is not None:
        refuse_trace(store, only_run(selector, runs))
    if html:
        from perflow.render.html.run import run_page

        run = only_run(selector, runs)
        report = build_report(store, run, Scope(run.run_id, rank, thread), 2 * top)
        return write_page(html, run_page(store, report, with_source=source, is_redacted=redact))
    if by or tree or callers is not None or rank is not None or thread is not None:
        scope = Scope(only_run(selector, runs).run_id, rank, thread)
        if by:
            return _show_breakdown(store, runs[0], scope, by, top, output)
        if tree:
            return _show_calls(
                runs[0], call_tree.call_tree(store, scope, min_percent, time), output
            )
        if callers is not None:
            return _show_calls(
                runs[0], call_tree.callers(store, scope, callers, min_percent, time), output
            )
    longest = sorted(runs, key=lambda run: -(run.elapsed_s or 0))[:_MOST_DETAILED]
    detailed = [run for run in runs if run in longest or output != "table"]
    reports = [build_report(store, run, Scope(run.run_id, rank, thread), top) for run in detailed]
    request = None if output == "csv" else request_of(runs, reports[0].scope, redact=redact)
    if output == "table":
        return _show_table(store, selector, runs, reports, request, top)
    return _show_data(store, runs, reports, request, output)
