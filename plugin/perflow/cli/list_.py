import click

from perflow.cli.messages import tell
from perflow.cli.options import Count, format_option, open_catalog, print_records

_TABLE_ROWS = 40


@click.command("list")
@click.option(
    "-n",
    "--limit",
    type=Count(1, 10**9),
    help=f"How many. A table shows {_TABLE_ROWS} by default.",
)
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Add the runs of others that you may read, and scripts that only launched runs.",
)
@format_option
def command(limit: int | None, everything: bool, output: str) -> None:
    """List your runs, the newest first."""
    from perflow.analysis.runs import Run, list_runs
    from perflow.store.paths import own_name

    is_cut = output == "table" and not limit
    store = open_catalog(None if everything else own_name()).connect({"runs"})
    runs = list_runs(store, _TABLE_ROWS + 1 if is_cut else limit, everything=everything)
    if output != "table":
        print_records(output, Run, runs)
    elif runs:
        from perflow.render.runs import print_runs

        print_runs(runs[: limit or _TABLE_ROWS])
        if is_cut and len(runs) > _TABLE_ROWS:
            tell("there are older runs. --limit shows more.")
    else:
        tell(
            "there are no runs yet. Make one with `srun --perflow ./app` or `perflow run -- ./app`."
        )
