import sys
from pathlib import Path

import click

from perflow.cli.options import format_option, print_records, print_rows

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
@click.option("--staff-group", metavar="GROUP", help="A group that may read everyone's runs.")
def install_command(
    prefix: Path,
    store: Path | None,
    spool: Path | None,
    slurm_prefix: Path | None,
    staff_group: str | None,
) -> None:
    """Compile the plugin for this Slurm, and write its settings.

    Run it again after upgrading Slurm or PerFlow. Your changes to perflow.conf are kept.
    """
    from perflow.render.site import print_installation
    from perflow.site.install import install
    from perflow.site.plugin import find_slurm

    print_installation(
        install(prefix, find_slurm(slurm_prefix), store, spool, staff_group=staff_group)
    )


@command.command("check")
@click.option("--node", metavar="NAME", help="Where to try a step. [default: this node, or any]")
@click.option("--no-step", is_flag=True, help="Do not try a step.")
@format_option
def check_command(node: str | None, no_step: bool, output: str) -> None:
    """Test this node, and give a remedy for each failure.

    It ends with a real step of a second, whose run stays in your store. It exits 1 on a failure.
    """
    from perflow.render.site import print_check
    from perflow.site.checks import FAILED, Check, run_checks

    checks = []
    for check in run_checks(node, with_step=not no_step):
        checks.append(check)
        if output == "table":
            print_check(check)
    if output != "table":
        print_records(output, Check, checks)
    sys.exit(1 if any(check.result == FAILED for check in checks) else 0)


@command.command("status")
@click.option(
    "--days",
    type=click.IntRange(1, 90),
    default=7,
    show_default=True,
    metavar="N",
    help="How far back to look.",
)
@format_option
def status_command(days: int, output: str) -> None:
    """Show coverage, lost data, overhead, backlog and storage.

    Run it as a member of the staff group to see every user. Its CSV is the table of steps.
    """
    from perflow.config import site_config
    from perflow.render.data import print_json
    from perflow.render.site import print_status
    from perflow.site.status import site_status
    from perflow.store.catalog import Catalog
    from perflow.store.paths import Store

    store = Store.locate(site_config()["store"] or None)
    status = site_status(
        Catalog(store).connect({"runs", "processes", "hosts"}), store, site_config(), days
    )
    if output == "table":
        print_status(status)
    elif output == "json":
        print_json(status)
    else:
        print_rows(output, ["outcome", "steps"], status.steps.items())
