from pathlib import Path

import click

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group("site")
def command() -> None:
    """Set PerFlow up on a cluster, as its administrator."""


@command.command("install")
@click.option(
    "--prefix",
    type=_FOLDER,
    metavar="DIR",
    required=True,
    help="Where to install. Every node needs it at this path.",
)
@click.option(
    "--store",
    type=_FOLDER,
    metavar="DIR",
    help="The store, on shared storage. [default: each user's own]",
)
@click.option(
    "--spool",
    type=_FOLDER,
    metavar="DIR",
    help="The spool, on each node's disk. [default: /var/spool/perflow]",
)
@click.option(
    "--slurm-prefix",
    type=_FOLDER,
    metavar="DIR",
    help="Where Slurm is installed. [default: where srun is]",
)
def install_command(
    prefix: Path, store: Path | None, spool: Path | None, slurm_prefix: Path | None
) -> None:
    """Compile the plugin against this Slurm, and write its configuration.

    Run it again after upgrading Slurm or PerFlow. Your changes to perflow.conf are kept.
    """
    from perflow.render.site import print_installation
    from perflow.site.install import install
    from perflow.site.plugin import find_slurm

    print_installation(install(prefix, find_slurm(slurm_prefix), store, spool))
