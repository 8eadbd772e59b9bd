import sys

import click

from perflow.cli.messages import tell
from perflow.cli.options import all_users_option, begin_for_all_users, open_catalog, open_runs
from perflow.errors import UsageError


def _for_all_users() -> None:
    from perflow.config import site_config
    from perflow.site.sweep import process_for_everyone

    begin_for_all_users()
    if not site_config()["store"]:
        raise UsageError("--all-users needs the site's store. Set `store` in perflow.conf.")
    sys.exit(1 if process_for_everyone(site_config()) else 0)


def _find_again(selector: str) -> None:
    from perflow.findings.stage import find_again
    from perflow.store.paths import Store, own_name
    from perflow.text import plural

    run_ids = None
    if selector == "all":
        open_catalog(own_name())  # which publishes the newest runs
    else:
        runs = open_runs(selector)[1][0]
        if other := next((run for run in runs if run.user_name != own_name()), None):
            raise UsageError(f"run {other.run_id} is {other.user_name}'s. Only they can change it.")
        run_ids = {run.run_id for run in runs}
    tell(f"looked for findings in {plural(find_again(Store.locate(), run_ids), 'run')}.")


@click.command("process")
@click.option(
    "--again",
    metavar="RUN",
    help="Process a run once more, or with `all` every one of yours: after installing "
    "debug symbols, for example.",
)
@click.option(
    "--findings",
    metavar="RUN",
    help="Only look for findings again, with today's rules, in a run or in `all` of yours. It "
    "needs no samples.",
)
@click.option("--slurm", "on_slurm", is_flag=True, help="Spread the work over Slurm jobs.")
@all_users_option
@click.argument("arguments", nargs=-1, metavar="[-- SNAKEMAKE ARGUMENTS...]")
def command(
    again: str | None,
    findings: str | None,
    on_slurm: bool,
    all_users: bool,
    arguments: tuple[str, ...],
) -> None:
    """Symbolize, summarize and publish your new runs, with Snakemake.

    Commands that read runs do this by themselves for the 20 newest. This also restores damaged
    tables, joins Slurm's accounting, applies the site's retention, compacts, looks for regressions,
    and writes a digest each week.
    """
    from perflow.on_demand import gather
    from perflow.store import pending
    from perflow.store.paths import Store
    from perflow.text import plural
    from perflow.workflow.maintenance import due_maintenance
    from perflow.workflow.runner import run_workflow
    from perflow.workflow.settings import load_settings

    if findings is not None:
        if again or on_slurm or all_users or arguments:
            raise UsageError("--findings takes no other option, and no arguments.")
        _find_again(findings)
        return
    if all_users and (again or on_slurm or arguments):
        raise UsageError("--all-users takes no other option, and no arguments.")
    if all_users:
        _for_all_users()
    store = Store.locate()
    if again == "all":
        pending.mark_all_again(store.own.check())
    elif again:
        for run in open_runs(again)[1][0]:
            if not pending.node_paths(store.own.check(), run.run_id):
                tell(
                    f"run {run.run_id} stays as it is: its samples have expired, or are not yours."
                )
            pending.mark_again(store.own, run.run_id)
    has_new_runs = bool(gather(store, thorough=True))
    if not has_new_runs:
        tell("there are no new runs to process.")
    if has_new_runs or arguments or due_maintenance(load_settings({}), has_new_runs=False):
        done = run_workflow(store, arguments, on_slurm=on_slurm)
        if has_new_runs:
            tell(f"published {plural(len(done.published), 'run')}.")
        for line in done.news:
            tell(line)
        if done.published and (left := len(pending.pending_runs(store.own))):
            tell(f"{plural(left, 'new run')} more will be in the next `perflow process`.")
