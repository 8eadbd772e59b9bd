import os
import sys

import click

from perflow.cli.options import format_option, open_store, print_rows


@click.command("sql")
@click.argument("query")
@format_option
def command(query: str, output: str) -> None:
    """Run a DuckDB query over every run. With - it is read from stdin.

    \b
    perflow sql "SHOW TABLES"
    perflow sql "SELECT function, sum(self_s) AS s FROM functions
                 GROUP BY ALL ORDER BY s DESC LIMIT 10"
    """
    from perflow.analysis.query import decode_query, run_sql

    text = decode_query(sys.stdin.buffer.read() if query == "-" else os.fsencode(query))
    result = run_sql(open_store(), text)
    print_rows(output, result.columns, result.rows)
