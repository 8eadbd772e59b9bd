import os
from collections.abc import Sequence

import click

from perflow.cli.options import (
    INDEX,
    RUN_HELP,
    format_option,
    open_runs,
    print_records,
    run_argument,
)
from perflow.errors import PerFlowError, UsageError


@click.command("regions", epilog=RUN_HELP)
@run_argument
@click.option("--rank", type=INDEX, metavar="N", help="Look at one rank only.")
@click.option("--depth", type=click.IntRange(1), metavar="N", help="Only this many levels.")
@click.option("--loops", "only_loops", is_flag=True, help="Only the loops.")
@click.option("--called", is_flag=True, help="List the instrumented functions that ran.")
@click.option("--uncalled", is_flag=True, help="List those that never ran.")
@format_option
def command(
    selector: str,
    rank: int | None,
    depth: int | None,
    only_loops: bool,
    called: bool,
    uncalled: bool,
    output: str,
) -> None:
    """Show the calls and time of instrumented functions, and of regions that a program marks."""
    from perflow.analysis.regions import (
        Instrumented,
        LoopTime,
        Region,
        coverage,
        loop_tree,
        region_tree,
    )
    from perflow.analysis.runs import only_run
    from perflow.analysis.scope import Scope
    from perflow.analysis.units import choose_display
    from perflow.render.regions import instrumented_table, loop_table, region_table
    from perflow.render.report import print_title
    from perflow.render.terminal import say, show

    if only_loops + called + uncalled > 1:
        raise UsageError("--loops, --called and --uncalled are three lists. Ask for one at a time.")
    if rank is not None and (called or uncalled):
        raise UsageError("what ran is known for a whole run only. Leave out --rank.")
    store, (runs,) = open_runs(selector)
    run = only_run(selector, runs)
    scope, display = Scope(run.run_id, rank), choose_display(run, (), None, os.environ)
    regions = [r for r in region_tree(store, scope) if len(r.path) <= (depth or len(r.path))]
    loops, (ran, idle) = loop_tree(store, scope), coverage(store, run.run_id)
    if not (ran or idle) and (called or uncalled or only_loops or not regions):
        raise PerFlowError(
            f"run {run.run_id} has no {'instrumented functions' if regions else 'regions'}. "
            "Run a program that `perflow instrument` wrote, or mark regions with perflow.h, which "
            "is in the folder that `perflow path include` prints."
        )
    if only_loops and not loops:
        raise PerFlowError(f"run {run.run_id} has no time in loops. Instrument with --loops.")

    kind: type
    rows: Sequence[object]
    if only_loops:
        kind, rows, table = LoopTime, loops, loop_table(loops, display)
    elif uncalled:
        kind, rows, table = Instrumented, idle, instrumented_table("Never ran", idle)
    elif called or (not regions and rank is None):
        kind, rows, table = Instrumented, ran, instrumented_table("Ran", ran)
    else:
        kind, rows, table = Region, regions, region_table(regions, display)
    if output != "table":
        print_records(output, kind, rows)
        return
    print_title(run, scope)
    show(table)
    if not (only_loops or called or uncalled):
        show(loop_table(loops, display))
    if ran or idle:
        say()
        hint = " --uncalled lists the rest." if idle and not uncalled else ""
        say(f"{len(ran):,} of {len(ran) + len(idle):,} instrumented functions ran.{hint}")
    elif regions[0].grown_bytes is None:
        say("--perflow=heap adds each region's growth of the heap.", indent=2)
