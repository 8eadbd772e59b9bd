import click

from perflow.cli.messages import tell
from perflow.cli.options import open_store


@click.command("process")
@click.option(
    "--again",
    metavar="RUN",
    help="Process a run once more, or with `all` every one of yours: after installing "
    "debug symbols, or to restore a damaged table.",
)
@click.argument("arguments", nargs=-1, metavar="[-- SNAKEMAKE ARGUMENTS...]")
def command(again: str | None, arguments: tuple[str, ...]) -> None:
    """Symbolize, summarize and publish your new runs, with Snakemake.

    Commands that read runs do this by themselves for the 20 newest.
    """
    from perflow.analysis.runs import find_runs
    from perflow.process.fresh import gather
    from perflow.process.workflow import run_workflow
    from perflow.render.text import plural
    from perflow.store import pending
    from perflow.store.paths import Store

    store = Store.locate()
    if again == "all":
        pending.mark_all_again(store.own)
    elif again:
        for run in find_runs(open_store(), again):
            pending.mark_again(store.own, run.run_id)
    if gather(store) or arguments:
        tell(f"published {plural(len(run_workflow(store, arguments)), 'run')}.")
    else:
        tell("there are no new runs to process.")
