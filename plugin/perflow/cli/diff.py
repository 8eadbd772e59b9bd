import re
import sys
from pathlib import Path

import click

from perflow.cli import suggestions
from perflow.cli.messages import tell
from perflow.cli.options import (
    RUN_HELP,
    check_html,
    format_option,
    html_option,
    open_runs,
    print_records,
    redact_option,
    top_option,
    write_page,
)
from perflow.errors import UsageError

_GATE_TRIPPED = 3


def _parse_limit(text: str) -> tuple[float | None, float | None]:
    """A share of A, or seconds."""
    match = re.fullmatch(
        r"\s*\+?(\d{1,9}(?:\.\d*)?|\.\d+)\s*(%|s)\s*", text, re.IGNORECASE | re.ASCII
    )
    if not match:
        raise UsageError(
            f'--fail-above is "{text}". Give a percentage or seconds, such as 10% or 2.5s.'
        )
    return (float(match[1]) / 100, None) if match[2] == "%" else (None, float(match[1]))


@click.command("diff", epilog=RUN_HELP)
@click.argument("first", metavar="A", shell_complete=suggestions.runs)
@click.argument("second", metavar="B", shell_complete=suggestions.runs)
@click.option(
    "--fail-above",
    "limit",
    metavar="10%|2s",
    help="Exit 3 if B is slower by more than this, beyond noise.",
)
@top_option(10, "How many causes to print.")
@format_option
@html_option
@redact_option
def command(
    first: str,
    second: str,
    limit: str | None,
    top: int,
    output: str,
    html: Path | None,
    redact: bool,
) -> None:
    """Say why B is slower or faster than A. Each is a RUN.

    A tag's runs are a group, whose spread counts as noise. Two jobs' runs are paired by their
    program and order.
    """
    from perflow.analysis.compare.causes import Cause
    from perflow.analysis.compare.diff import call_trees, difference

    gate = None if limit is None else _parse_limit(limit)
    check_html(html, output)
    store, (a, b) = open_runs(first, second, redact=redact)
    result = difference(store, (first, a), (second, b))
    if html:
        from perflow.render.html.compare import diff_page

        sides = call_trees(store, (first, a), (second, b))
        write_page(html, diff_page(result, sides, is_redacted=redact))
    elif output == "table":
        from perflow.render.diff import print_difference

        print_difference(result, top)
    elif output == "json":
        from perflow.render.data import print_json

        print_json(result)
    else:
        print_records(output, Cause, result.causes)
    if gate and result.exceeds(*gate):
        tell(f"B is slower than A by more than {limit}.")
        sys.exit(_GATE_TRIPPED)
