import os
from contextlib import nullcontext, suppress
from pathlib import Path

import click

from perflow.cli import suggestions
from perflow.cli.options import (
    check_html,
    format_option,
    html_option,
    open_catalog,
    open_runs,
    print_records,
    redact_option,
    top_option,
    write_page,
)


@click.command("history")
@click.argument("app", shell_complete=suggestions.apps)
@click.option(
    "--scaling", "scales", is_flag=True, help="Compare its runs on different numbers of cores."
)
@click.option(
    "--like",
    metavar="RUN",
    help="Take this run's ranks, threads and arguments. [default: the latest's]",
)
@click.option("--user", metavar="NAME", help="Another user's runs, if you may read them.")
@top_option(20, "How many runs or functions to print.")
@format_option
@html_option
@redact_option
def command(
    app: str,
    scales: bool,
    like: str | None,
    user: str | None,
    top: int,
    output: str,
    html: Path | None,
    redact: bool,
) -> None:
    """Show how an application's time has moved, and what changed where it jumped.

    APP is as `perflow list` shows it. Only completed runs with the same arguments are compared.
    A lasting change of ranks or threads is a step.
    """
    from perflow.analysis.compare.history import Point, history
    from perflow.analysis.compare.scaling import OneSizeError, Size, scaling
    from perflow.analysis.runs import only_run
    from perflow.render.data import print_json
    from perflow.render.history import print_history, print_scaling
    from perflow.store.paths import own_name
    from perflow.store.schema import storable

    check_html(html, output)
    run = only_run(like, open_runs(like)[1][0]) if like else None
    owner = storable(user or (run.user_name if run else own_name()))
    store = open_catalog(owner, redact=redact).connect()
    where = store, storable(os.path.basename(app)), owner, run.run_id if run else None
    if html:
        from perflow.render.html.compare import history_page

        found, sizes = history(*where), None
        with nullcontext() if scales else suppress(OneSizeError):
            sizes = scaling(*where)
        write_page(html, history_page(found, sizes, is_redacted=redact))
    elif output == "json":
        print_json(scaling(*where) if scales else history(*where))
    elif output == "csv":
        print_records(
            output, *((Size, scaling(*where).sizes) if scales else (Point, history(*where).runs))
        )
    elif scales:
        print_scaling(scaling(*where), top)
    else:
        print_history(history(*where), top)
