from pathlib import Path

import click

from perflow.cli.options import (
    check_html,
    format_option,
    html_option,
    open_catalog,
    print_records,
    redact_option,
    write_page,
)


@click.command("digest")
@click.option(
    "--days",
    type=click.IntRange(1, 3660),
    metavar="N",
    default=7,
    show_default=True,
    help="How far back.",
)
@click.option("--all", "everyone", is_flag=True, help="Add the runs of others that you may read.")
@format_option
@html_option
@redact_option
def command(days: int, everyone: bool, output: str, html: Path | None, redact: bool) -> None:
    """Sum up recent runs: what they used and wasted, and what has become slower."""
    from perflow.analysis.digest import AppUse, build_digest
    from perflow.render.data import print_json
    from perflow.render.digest import print_digest
    from perflow.store.paths import Store, own_name
    from perflow.workflow.settings import Settings

    check_html(html, output)
    open_catalog(own_name())  # which processes the caller's new runs
    user = None if everyone else own_name()
    digest = build_digest(Store.locate(), user, days, Settings.regression_percent, redact=redact)
    if html:
        from perflow.render.html.digest import digest_page

        write_page(html, digest_page(digest, is_redacted=redact))
    elif output == "table":
        print_digest(digest)
    elif output == "json":
        print_json(digest)
    else:
        print_records(output, AppUse, digest.apps)
