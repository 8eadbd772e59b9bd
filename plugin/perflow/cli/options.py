"""What several commands share: their options, opening the store, and printing rows."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perflow.cli import messages, suggestions
from perflow.errors import UsageError

if TYPE_CHECKING:
    from perflow.analysis.query import Connection
    from perflow.analysis.runs import Run
    from perflow.store.catalog import Catalog
    from perflow.store.site_views import SiteViews

Command = Callable[..., None]

format_option = click.option(
    "--format",
    "output",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)

run_argument = click.argument(
    "selector", default="last", metavar="[RUN]", shell_complete=suggestions.runs
)

all_users_option = click.option(
    "--all-users", is_flag=True, help="As root: do it for each user, as that user."
)

OUTPUT_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)

html_option = click.option(
    "--html", type=OUTPUT_FILE, metavar="FILE", help="Write it as one page, which works offline."
)

native_option = click.option(
    "--native", is_flag=True, help="Show an interpreter's own frames too, in CPU time."
)
redact_option = click.option(
    "--redact", is_flag=True, help="Leave out arguments, environment and paths."
)


class Count(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # generic in newer clicks
    """A whole number whose upper limit is too far off to be worth a place in the help."""

    name = "N"

    def __init__(self, least: int, most: int) -> None:
        self._range = click.IntRange(least, most)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._range.convert(value, param, ctx)


INDEX = Count(0, 2**31 - 1)

# Options end at the command's first word, so that its own are left to it.
RUNS_A_COMMAND = {"allow_interspersed_args": False}

RUN_HELP = """\b
RUN is one of:
  a run id, or its start    r3f9a
  a job or step             12, 12.0, 12.batch, 12_3, 12+1
  your runs with a tag      tag:baseline
  one of your latest        last, last~1"""


def top_option(default: int, text: str, most: int = 10**6) -> Callable[[Command], Command]:
    bounds = Count(1, most)
    return click.option(
        "--top", type=bounds, default=default, show_default=True, metavar="N", help=text
    )


def begin_for_all_users() -> None:
    from perflow.config import is_stopped, site_config

    if os.geteuid() != 0:
        raise UsageError("--all-users needs root. Without it, this is done for your own runs.")
    if is_stopped(site_config()):
        messages.tell(f"nothing is done while {site_config()['kill_switch']} exists.")
        sys.exit(0)


def open_catalog(user: str | None = None, *, redact: bool = False) -> Catalog:
    """Of all that the caller may read, or of one user."""
    from perflow.on_demand import fresh_catalog
    from perflow.store.paths import Store

    catalog = fresh_catalog(Store.locate(), user, redact=redact)
    messages.end_progress()
    return catalog


def open_site_views(days: float) -> SiteViews:
    from perflow.on_demand import process_new_runs
    from perflow.store.paths import Store
    from perflow.store.site_views import SiteViews

    process_new_runs(store := Store.locate())
    messages.end_progress()
    return SiteViews(store, days)


def open_runs(
    *selectors: str, redact: bool = False, native: bool = False
) -> tuple[Connection, list[list[Run]]]:
    """The runs that each selector names, and views that have them."""
    from perflow.analysis.runs import is_own, open_views
    from perflow.store.paths import own_name

    catalog = open_catalog(own_name() if all(map(is_own, selectors)) else None, redact=redact)
    connection, found = open_views(catalog, *selectors)
    if native:
        from perflow.analysis.native import unfold

        unfold(connection, [run for runs in found for run in runs])
    return connection, found


def write_page(path: Path, page: str) -> None:
    from perflow.output import written

    with written(path) as file:
        file.write(page.encode())
    if str(path) != "-":
        messages.tell(f"wrote {path}.")


def check_html(html: Path | None, output: str) -> None:
    if html and output != "table":
        raise UsageError("--html and --format are two outputs. Ask for one at a time.")


def print_rows(output: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from perflow.render.data import print_csv, print_json_rows

    if output == "table":
        from perflow.render.terminal import print_values

        print_values(columns, rows)
    else:
        (print_json_rows if output == "json" else print_csv)(columns, rows)


def print_records(output: str, kind: type, records: Iterable[Any]) -> None:
    """Instances of the dataclass `kind`, a row for each."""
    import dataclasses

    columns = [field.name for field in dataclasses.fields(kind)]
    print_rows(output, columns, ([getattr(record, name) for name in columns] for record in records))


time_option = click.option(
    "--time",
    type=click.Choice(["wall", "cpu"], case_sensitive=False),
    help="Wall time, with the kernel and sleeps, or sampled CPU time.  [default: wall]",
)
