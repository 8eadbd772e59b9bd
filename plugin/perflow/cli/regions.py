import click

from perflow.cli.options import INDEX, RUN_HELP, format_option, open_runs, print_records
from perflow.errors import PerFlowError


@click.command("regions", epilog=RUN_HELP)
@click.argument("selector", default="last", metavar="[RUN]")
@click.option("--rank", type=INDEX, metavar="N", help="Look at one rank only.")
@format_option
def command(selector: str, rank: int | None, output: str) -> None:
    """Show the calls, time and heap growth of the regions that a program marks."""
    from perflow.analysis.regions import Region, region_tree
    from perflow.analysis.report import Scope
    from perflow.analysis.runs import only_run
    from perflow.render.regions import region_table
    from perflow.render.report import print_title
    from perflow.render.terminal import say, show

    store, (runs,) = open_runs(selector)
    run = only_run(selector, runs)
    scope = Scope(run.run_id, rank)
    if not (regions := region_tree(store, scope)):
        raise PerFlowError(
            f"run {run.run_id} has no regions. Mark some with perflow.h, which is in the folder "
            "that `perflow path include` prints."
        )
    if output != "table":
        print_records(output, Region, regions)
        return
    print_title(run, scope)
    show(region_table(regions))
    if regions[0].grown_bytes is None:
        say("--perflow=heap adds each region's growth of the heap.", indent=2)
