import sys
from importlib import import_module
from pathlib import Path

import click

from perflow.cli.messages import tell
from perflow.cli.options import INDEX, OUTPUT_FILE, RUN_HELP, open_runs, redact_option
from perflow.errors import UsageError

# What opens each.
_FORMATS = {
    "pprof": "go tool pprof",
    "folded": "flamegraph.pl --countname us",
    "speedscope": "speedscope",
    "callgrind": "kcachegrind",
    "chrome": "Perfetto",
    "hatchet": "hatchet.GraphFrame.from_literal",
    "perflow": "perflow import",
}


@click.command("export", epilog=RUN_HELP)
@click.argument("selector", default="last", metavar="[RUN]")
@click.option(
    "--to", "kind", type=click.Choice(list(_FORMATS), case_sensitive=False), required=True
)
@click.option("-o", "--output", "path", type=OUTPUT_FILE, required=True, help="A file, or -.")
@click.option("--rank", type=INDEX, metavar="N", help="One rank only.")
@click.option("--thread", type=INDEX, metavar="N", help="One thread of each process only.")
@redact_option
def command(
    selector: str, kind: str, path: Path, rank: int | None, thread: int | None, redact: bool
) -> None:
    """Write a run for another viewer, or with `--to perflow`, whole for a colleague."""
    from perflow.analysis.report import Scope
    from perflow.analysis.runs import only_run
    from perflow.analysis.stacks import Stacks
    from perflow.output import written

    if kind == "perflow" and (rank, thread) != (None, None):
        raise UsageError("--to perflow writes a whole run. Leave out --rank and --thread.")
    if kind in ("perflow", "pprof") and str(path) == "-" and sys.stdout.isatty():
        raise UsageError(f"{kind} is no text for a terminal. Name a file after -o.")
    store, (runs,) = open_runs(selector, redact=redact)
    run = only_run(selector, runs)
    with written(path) as file:
        if kind == "perflow":
            from perflow.formats.bundle import write_bundle

            write_bundle(store, run, file)
        else:
            write = getattr(import_module(f"perflow.formats.{kind}"), f"write_{kind}")
            write(Stacks(store, run, Scope(run.run_id, rank, thread)), file)
    if str(path) != "-":
        tell(f"wrote {path}, for {_FORMATS[kind]}.")
