import re
import sys
from pathlib import Path

import click

from perflow.cli.options import format_option, print_records, print_rows

_FOLDER = click.Path(file_okay=False, path_type=Path)
_store_option = click.option(
    "--store",
    type=_FOLDER,
    metavar="DIR",
    help="The store, on shared storage. [default: each user's own]",
)
_slurm_prefix_option = click.option(
    "--slurm-prefix",
    type=_FOLDER,
    metavar="DIR",
    help="Where Slurm is installed. [default: where srun is]",
)
_staff_group_option = click.option(
    "--staff-group", metavar="GROUP", help="A group that may read everyone's runs."
)


def _manual() -> dict[str, str]:
    from perflow.cli.manual import man_pages

    return man_pages(click.get_current_context().find_root().command)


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
@_store_option
@click.option(
    "--spool",
    type=_FOLDER,
    metavar="DIR",
    help="The spool, on each node's disk. [default: /var/spool/perflow]",
)
@_slurm_prefix_option
@_staff_group_option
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

    slurm = find_slurm(slurm_prefix)
    print_installation(
        install(prefix, slurm, store, spool, staff_group=staff_group, manual=_manual())
    )


def _package_names(_: click.Context, __: click.Parameter, names: str | None) -> list[str] | None:
    if names is None:
        return None
    if names == "none":
        return []
    if not re.fullmatch(r"\w[\w.+-]*(,\w[\w.+-]*)*", names, re.ASCII):
        raise click.BadParameter("Give packages' names with commas between them, or none.")
    return names.split(",")


@command.command("package")
@click.option("--to", type=click.Choice(["deb", "rpm"]), required=True, help="The kind of package.")
@click.option(
    "-o", "--output", type=_FOLDER, metavar="DIR", required=True, help="Where to put them."
)
@_store_option
@_staff_group_option
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Your own perflow.conf, to go in the packages.",
)
@click.option(
    "--shared-python",
    type=_FOLDER,
    default="/shared/perflow-python",
    show_default=True,
    metavar="DIR",
    help="Where diskless nodes find the collector, on shared storage.",
)
@_slurm_prefix_option
@click.option(
    "--slurm-packages",
    callback=_package_names,
    metavar="NAMES",
    help="Depend on any of these, or on none if Slurm is no package. [default: the usual names]",
)
@click.option(
    "--build",
    type=click.IntRange(1, 10**6),
    default=1,
    show_default=True,
    metavar="N",
    help="Raise it so that these upgrade earlier packages of the same PerFlow and Slurm.",
)
def package_command(
    to: str,
    output: Path,
    store: Path | None,
    staff_group: str | None,
    config: Path | None,
    shared_python: Path,
    slurm_prefix: Path | None,
    slurm_packages: list[str] | None,
    build: int,
) -> None:
    """Make packages for login nodes, compute nodes and diskless nodes.

    Each has its own Python, and installs in /opt/perflow with no network. Making them needs
    micromamba, and access to conda-forge and PyPI or to your mirrors of them.
    """
    from perflow.render.site import print_packages
    from perflow.site.packages.build import Order, make_packages
    from perflow.site.plugin import find_slurm

    order = Order(
        to=to,
        slurm=find_slurm(slurm_prefix),
        slurm_packages=slurm_packages,
        build=build,
        config=config,
        store=store,
        staff_group=staff_group,
        shared_python=shared_python.absolute(),
        manual=_manual(),
    )
    print_packages(make_packages(order, output), output)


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
    type=click.IntRange(1, 366),
    default=7,
    show_default=True,
    metavar="N",
    help="How far back to look.",
)
@click.option(
    "--format",
    "output",
    type=click.Choice(["table", "json", "csv", "prometheus"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)
@click.option("--by-user", is_flag=True, help="Label Prometheus's metrics with users' names.")
def status_command(days: int, output: str, by_user: bool) -> None:
    """Show coverage, lost data, overhead, waste, backlog and storage.

    Run it as a member of the staff group to see every user. Its CSV is the table of steps.
    """
    from perflow.config import site_config
    from perflow.render.data import print_json
    from perflow.render.site import print_status
    from perflow.site.status import site_status
    from perflow.store.paths import Store
    from perflow.store.tally import KEPT_DAYS

    if by_user and output != "prometheus":
        raise click.UsageError("--by-user goes with --format prometheus.")
    if output == "prometheus" and days > KEPT_DAYS:
        raise click.UsageError(
            f"nodes keep their counts for {KEPT_DAYS} days. Give --days {KEPT_DAYS} or less."
        )
    store = Store.locate(site_config()["store"] or None)
    status = site_status(store, site_config(), days)
    if output == "table":
        print_status(status)
    elif output == "json":
        print_json(status)
    elif output == "prometheus":
        from perflow.render.metrics import metrics_text

        click.echo(metrics_text(status, by_user=by_user), nl=False)
    else:
        print_rows(output, ["outcome", "steps"], status.steps.items())
