import os

import click

from perflow.cli import suggestions
from perflow.cli.messages import tell
from perflow.cli.options import RUN_HELP, open_runs
from perflow.errors import PerFlowError, UsageError


@click.command("tag", epilog=RUN_HELP)
@click.argument("selector", metavar="RUN", shell_complete=suggestions.runs)
@click.argument("text")
def command(selector: str, text: str) -> None:
    """Label a run, or all of a job's, to select later as tag:TEXT.

    A run has one tag. An empty TEXT removes it.
    """
    from perflow.grammar import MAX_TAG_BYTES
    from perflow.store.paths import Store, own_name
    from perflow.store.segments import set_tag
    from perflow.text import plural

    tag = text.strip() or None
    if len(os.fsencode(tag or "")) > MAX_TAG_BYTES:
        raise UsageError(f"a tag takes {MAX_TAG_BYTES} bytes at most. Shorten it.")
    _, (runs,) = open_runs(selector)
    for run in runs:
        if run.user_name != own_name():
            raise PerFlowError(f"run {run.run_id} is {run.user_name}'s, and only they can tag it.")
    set_tag(Store.locate().own, [run.run_id for run in runs], tag)
    what = f"run {runs[0].run_id}" if len(runs) == 1 else plural(len(runs), "run")
    tell(f'tagged {what} "{tag}".' if tag else f"removed the tag of {what}.")
