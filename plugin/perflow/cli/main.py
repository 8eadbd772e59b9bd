"""The `perflow` command. A subcommand imports what is heavy only when it runs."""

import os
import sys

import click

from perflow.cli import (
    collect,
    diff,
    digest,
    events,
    export,
    history,
    import_,
    instrument,
    list_,
    live,
    mem_samples,
    memory,
    messages,
    mpi,
    path,
    process,
    regions,
    report,
    run,
    sandbox,
    site,
    snapshot,
    sql,
    tag,
    valgrind,
)
from perflow.errors import PerFlowError, explain
from perflow.imports import refuse_pandas


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="perflow", message="%(package)s %(version)s")
def perflow() -> None:
    """Profile jobs, and ask why they are slow.

    \b
    srun --perflow ./app     or, without Slurm:  perflow run -- ./app
    perflow report
    """


for module in (
    collect,
    diff,
    digest,
    events,
    export,
    history,
    import_,
    instrument,
    list_,
    live,
    mem_samples,
    memory,
    mpi,
    path,
    process,
    regions,
    report,
    run,
    sandbox,
    site,
    snapshot,
    sql,
    tag,
    valgrind,
):
    perflow.add_command(module.command)


def main() -> None:
    refuse_pandas()
    messages.show_on_stderr()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            perflow(prog_name="perflow")
        finally:
            messages.end_progress()
            sys.stdout.flush()
    except PerFlowError as error:
        messages.tell(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            messages.tell(
                f"{explain(error)}. Check that the path exists, is yours to use, and has room."
            )
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python reports the failed flush again
        sys.exit(1)
