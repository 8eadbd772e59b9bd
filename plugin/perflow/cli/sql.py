import os
import sys
from functools import cache
from pathlib import Path

import click

from perflow.cli import suggestions
from perflow.cli.messages import tell
from perflow.cli.options import format_option, open_catalog, open_site_views, print_rows
from perflow.errors import UsageError

_FILE = click.Path(dir_okay=False, path_type=Path)


def _parameters(pairs: tuple[str, ...]) -> dict[str, str]:
    from perflow.store.schema import storable

    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f'--param "{wrong[0]}" has no value. Write NAME=VALUE.')
    split = (storable(pair).partition("=") for pair in pairs)
    return {name.strip().removeprefix("$").lower(): value for name, _, value in split}


@cache
def _standard_input() -> bytes:
    """Kept, since a command that meets a damaged table is run again."""
    return sys.stdin.buffer.read()


def _print_names(output: str) -> None:
    from perflow.analysis.named_queries import named_queries

    rows = ([q.name, q.meaning, "; ".join(q.parameters)] for q in named_queries().values())
    print_rows(output, ["name", "meaning", "parameters"], rows)


@click.command("sql")
@click.argument("query", required=False)
@click.option("-f", "--file", type=_FILE, metavar="FILE", help="Read the query from a file.")
@click.option(
    "-n",
    "--name",
    metavar="NAME",
    shell_complete=suggestions.query_names,
    help="Run one of the named queries.",
)
@click.option(
    "-p",
    "--param",
    "pairs",
    multiple=True,
    metavar="NAME=VALUE",
    help="The value of $NAME in the query.",
)
@click.option(
    "-o",
    "--output",
    "parquet",
    type=_FILE,
    metavar="FILE",
    help="Write the result there, as Parquet.",
)
@click.option("--list", "lists", is_flag=True, help="List the named queries.")
@click.option("--views", is_flag=True, help="Print the views' definitions, for `duckdb -init`.")
@format_option
def command(
    query: str | None,
    file: Path | None,
    name: str | None,
    pairs: tuple[str, ...],
    parquet: Path | None,
    lists: bool,
    views: bool,
    output: str,
) -> None:
    """Run a DuckDB query over every run. With - it is read from stdin.

    \b
    perflow sql "SHOW TABLES"
    perflow sql -p app=lmp "SELECT avg(elapsed_s) FROM runs WHERE app = $app"
    perflow sql --name functions -p days=7
    """
    from perflow.analysis import named_queries
    from perflow.analysis.query import decode_query, run_sql, write_parquet
    from perflow.store.paths import Store
    from perflow.store.views import views_in

    if sum([query is not None, file is not None, name is not None, lists, views]) != 1:
        raise UsageError("give one of: a query, --file, --name, --list or --views.")
    if parquet and parquet.suffix.lower() in (".csv", ".json", ".txt", ".tsv"):
        raise UsageError(f"--output writes Parquet. For {parquet}, use --format and >.")
    if lists:
        _print_names(output)
        return
    parameters = _parameters(pairs)
    if name is not None:
        text, parameters = named_queries.find_named(name).sql, named_queries.DEFAULTS | parameters
    elif file:
        text = decode_query(file.read_bytes())
    else:
        text = decode_query(_standard_input() if query == "-" else os.fsencode(query or ""))
    if views:
        print(open_catalog().definitions())
        return
    if name is None:
        connection = open_catalog().connect(views_in(text))
    else:
        days = named_queries.days_of(parameters)
        connection = open_site_views(days).connect(views_in(text))
        named_queries.prepare(connection, named_queries.find_named(name), days)
    if parquet:
        tell(f"wrote {write_parquet(connection, text, parameters, parquet):,} rows to {parquet}.")
    else:
        result = run_sql(connection, text, parameters)
        print_rows(output, result.columns, result.rows)
    if name is not None:
        sys.stdout.flush()
        tell(named_queries.coverage(connection, Store.locate(), days))
