import click

from perflow.cli.options import (
    INDEX,
    RUN_HELP,
    format_option,
    open_runs,
    print_records,
    run_argument,
    top_option,
)
from perflow.errors import UsageError

_POINTS = 12


@click.command("memory", epilog=RUN_HELP)
@run_argument
@click.option(
    "--snapshot",
    "names",
    multiple=True,
    metavar="NAME",
    help="Show who held the heap then. Given twice, show what changed. A number will do.",
)
@click.option("--rank", type=INDEX, metavar="N", help="Look at one rank only.")
@top_option(10, "How many rows in each table.")
@format_option
def command(selector: str, names: tuple[str, ...], rank: int | None, top: int, output: str) -> None:
    """Show a run's memory: over time, who held it, what leaked, and what Valgrind found."""
    from perflow.analysis import memory
    from perflow.analysis.runs import only_run, refuse_trace
    from perflow.analysis.scope import Scope
    from perflow.render.data import print_json
    from perflow.render.memory import print_holders, print_memory
    from perflow.render.report import print_title

    if len(names) > 2:
        raise UsageError("--snapshot is given once to show one, or twice to compare two.")
    store, (runs,) = open_runs(selector)
    run = only_run(selector, runs)
    refuse_trace(store, run)
    scope = Scope(run.run_id, rank)
    if names:
        holders = memory.holders(store, scope, names, top)
        if output != "table":
            return print_records(output, memory.Holder, holders)
        print_title(run, scope)
        return print_holders(names, holders)
    found = memory.build_memory(store, run, scope, top, _POINTS)
    if output == "json":
        return print_json(found)
    if output == "csv":
        sites = {
            str(s): s for s in (*found.at_peak, *found.never_freed, *found.growing, *found.churn)
        }
        return print_records(output, memory.Site, sites.values())
    print_title(run, scope)
    return print_memory(found, top)
