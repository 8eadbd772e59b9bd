import dataclasses

import click

from perflow.cli.options import format_option, print_rows, top_option


@click.command("live")
@click.argument("selector", required=False, metavar="[JOB]")
@click.option(
    "--seconds",
    "window_s",
    type=click.IntRange(1, 3600),
    default=5,
    metavar="S",
    show_default=True,
    help="How far back the stacks go.",
)
@top_option(8, "How many stacks.")
@format_option
def command(selector: str | None, window_s: int, top: int, output: str) -> None:
    """Show a running job's hottest stacks, and each rank's MPI call or sleep.

    JOB is a job or step: 12, 12.0, 12_3. Without one, it is your `perflow run` on this machine, or
    else your only running job.
    """
    from perflow.analysis.hangs import RankState
    from perflow.analysis.running import look_at
    from perflow.render.data import print_json
    from perflow.render.live import print_live

    name, runs = look_at(selector, window_s, top)
    if output == "table":
        for number, run in enumerate(runs):
            if number:
                print()
            print_live(name, run)
    elif output == "json":
        print_json({"job": name, "runs": runs})
    else:
        columns = ["run_id", *(field.name for field in dataclasses.fields(RankState))]
        rows = ([run.run_id, *dataclasses.astuple(state)] for run in runs for state in run.ranks)
        print_rows(output, columns, rows)
