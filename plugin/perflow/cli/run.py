import os
import sys

import click

from perflow.cli import suggestions
from perflow.cli.messages import tell
from perflow.cli.options import RUNS_A_COMMAND
from perflow.errors import PerFlowError


@click.command("run", context_settings=RUNS_A_COMMAND)
@click.option(
    "-e",
    "--spec",
    default="",
    metavar="SPEC",
    shell_complete=suggestions.spec_items,
    help="Events and settings, as for --perflow=.",
)
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def command(spec: str, words: tuple[str, ...]) -> None:
    """Profile a command, or an mpirun, without Slurm.

    It exits with the command's own code.

    \b
    SPEC is a comma-separated list of:
      cycles, l1dcm, ...   events; the first is sampled (see `perflow events`)
      freq=HZ              samples a second, from 1 to 10000 (default 1000)
      unwind=fp            follow frame pointers, not unwind tables
      nopreload            put nothing into it, and only look from outside
      waits                who waited for whom in MPI
      nompi                do not count MPI calls
      io                   calls, bytes and time for each file
      heap, heap=exact     who allocates: by sampling, or every block
      mem                  sample memory accesses
      tag=TEXT             a label to select the run by
    """
    from perflow.collect.delivery import deliver
    from perflow.collect.local import profile_command
    from perflow.foreground import run_in_foreground
    from perflow.grammar import parse_spec
    from perflow.store.paths import Store

    if "off" in parse_spec(spec, os.environ.get("PERFLOW_SAMPLING_FREQ"), "-e ").switches:
        sys.exit(run_in_foreground(list(words), os.environ).exit_code)
    exit_code, folder = profile_command(list(words), spec, Store.locate())
    try:
        for run_id in deliver(folder):
            tell(f"run {run_id} is stored. See `perflow report`.")
    except PerFlowError as error:
        tell(f"{error} The profile stays in {folder} until `perflow collect` delivers it.")
    sys.exit(exit_code)
