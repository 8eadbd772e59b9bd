import click

from perflow.cli import suggestions
from perflow.cli.messages import tell
from perflow.cli.options import RUN_HELP, open_catalog
from perflow.errors import PerFlowError


def _choose(selectors: tuple[str, ...]) -> dict[str, str]:
    """The runs' ids, each with a line that describes it."""
    from perflow.analysis.runs import find_runs
    from perflow.store import pending
    from perflow.store.paths import Store, own_name
    from perflow.text import printable

    connection, chosen = open_catalog().connect({"runs"}), {}
    unpublished = pending.run_ids_with_node_files(Store.locate().own)
    for selector in selectors:
        try:
            runs = find_runs(connection, selector, with_launchers=True)
        except PerFlowError:
            if selector not in unpublished:
                raise
            runs, chosen[selector] = [], "in no table yet"
        for run in runs:
            if run.user_name != own_name():
                raise PerFlowError(
                    f"run {run.run_id} is {run.user_name}'s, and only they can delete it. "
                    "Nothing is deleted."
                )
            started = f"{run.started_at.astimezone():%Y-%m-%d %H:%M}" if run.started_at else None
            words = started, run.step, run.app, run.tag and f"tag:{run.tag}"
            chosen[run.run_id] = printable("  ".join(filter(None, words)))
    return chosen


@click.command("delete", epilog=RUN_HELP)
@click.argument(
    "selectors", nargs=-1, required=True, metavar="RUN...", shell_complete=suggestions.runs
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def command(selectors: tuple[str, ...], yes: bool) -> None:
    """Delete runs of yours, and all that was made from them. It cannot be undone.

    That is their samples, their rows in every table, and the saved digests that cover them. Pages
    and exports that you wrote elsewhere stay.
    """
    from perflow.store.deletion import delete_runs
    from perflow.store.paths import Store
    from perflow.text import plural
    from perflow.workflow.runner import remove_abandoned

    chosen = _choose(selectors)
    what = f"run {next(iter(chosen))}" if len(chosen) == 1 else plural(len(chosen), "run")
    if not yes:
        for run_id, description in chosen.items():
            click.echo(f"{run_id}  {description}", err=True)
        try:
            click.confirm(f"Delete {what} for good?", abort=True, err=True)
        except click.Abort:
            click.echo(err=True)
            raise PerFlowError("nothing is deleted. In a script, give --yes.") from None
    folder = Store.locate().own
    delete_runs(folder, set(chosen))
    remove_abandoned(folder)
    tell(f"deleted {what}.")
