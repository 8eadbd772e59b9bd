import os
import signal
import sys

import click

from perflow.cli.messages import tell
from perflow.cli.options import RUNS_A_COMMAND


@click.command("sandbox", context_settings=RUNS_A_COMMAND)
@click.option(
    "--nodes",
    type=click.IntRange(1, 64),
    metavar="N",
    default=2,
    show_default=True,
    help="How many nodes, of 8 CPUs each.",
)
@click.option(
    "--gpus",
    type=click.IntRange(0, 4),
    metavar="N",
    default=0,
    help="Let each node hand out this machine's first N GPUs.",
)
@click.option(
    "--name", default="sandbox", show_default=True, help="The cluster's name, in its runs."
)
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="A line to add to its slurm.conf."
)
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
def command(
    nodes: int, gpus: int, name: str, settings: tuple[str, ...], words: tuple[str, ...]
) -> None:
    """Run a command or a shell in a private Slurm cluster.

    The cluster is real, has the plugin, runs on this machine as you, and stops when the command
    ends. Its runs stay in your store.

    \b
    perflow sandbox -- srun -N2 --perflow ./app
    """
    from perflow.foreground import run_in_foreground
    from perflow.slurm.sandbox import sandbox
    from perflow.store.paths import Store

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    with sandbox(nodes, Store.locate(), name, settings, gpus) as environment:
        if not words:
            tell("the cluster is up. Try `srun -N2 --perflow ./app`. Leave this shell to stop it.")
        ended = run_in_foreground(list(words or [os.environ.get("SHELL") or "sh"]), environment)
    sys.exit(ended.exit_code)
