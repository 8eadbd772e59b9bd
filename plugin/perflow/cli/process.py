import sys
from pathlib import Path

import click

from perflow.cli.messages import tell
from perflow.cli.options import all_users_option, begin_for_all_users, open_store
from perflow.errors import UsageError


def _for_all_users() -> None:
    from perflow.site.config import site_config
    from perflow.site.sweep import process_for_everyone

    begin_for_all_users()
    if not site_config()["store"]:
        raise UsageError("--all-users needs the site's store. Set `store` in perflow.conf.")
    sys.exit(1 if process_for_everyone(Path(site_config()["store"])) else 0)


@click.command("process")
@click.option(
    "--again",
    metavar="RUN",
    help="Process a run once more, or with `all` every one of yours: after installing "
    "debug symbols, or to restore a damaged table.",
)
@all_users_option
@click.argument("arguments", nargs=-1, metavar="[-- SNAKEMAKE ARGUMENTS...]")
def command(again: str | None, all_users: bool, arguments: tuple[str, ...]) -> None:
    """Symbolize, summarize and publish your new runs, with Snakemake.

    Commands that read runs do this by themselves for the 20 newest. In the site's store, this also
    deletes what is past the site's limits of age and size.
    """
    from perflow.process.fresh import gather
    from perflow.process.workflow import run_workflow
    from perflow.render.text import plural
    from perflow.site.config import site_config
    from perflow.store import pending, retention
    from perflow.store.paths import Store

    if all_users and (again or arguments):
        raise UsageError("--all-users takes no other option, and no arguments.")
    if all_users:
        _for_all_users()
    store = Store.locate()
    if again == "all":
        pending.mark_all_again(store.own.check())
    elif again:
        from perflow.analysis.runs import find_runs

        for run in find_runs(open_store(), again):
            if not pending.node_paths(store.own.check(), run.run_id):
                tell(
                    f"run {run.run_id} stays as it is: its samples have expired, or are not yours."
                )
            pending.mark_again(store.own, run.run_id)
    published = []
    if gather(store) or arguments:
        published = run_workflow(store, arguments)
        tell(f"published {plural(len(published), 'run')}.")
    else:
        tell("there are no new runs to process.")
    limits = retention.Limits.of_site(site_config())
    is_site_store = store.root == Path(site_config()["store"])
    # Snakemake's arguments may have asked for a dry run.
    if is_site_store and not arguments and retention.is_due(store.own, limits, bool(published)):
        thinned, removed = retention.expire(store.own, limits)
        if thinned or removed:
            tell(
                f"deleted the samples of {plural(thinned, 'run')}, and all of "
                f"{plural(removed, 'run')}."
            )
