import os
import sys
from pathlib import Path

import click

from perflow.cli.messages import tell
from perflow.errors import UsageError


@click.command("collect")
@click.option("--all-users", is_flag=True, help="As root: do it for each user, as that user.")
def command(all_users: bool) -> None:
    """Deliver the profiles that are left in this node's spool.

    A step leaves its profile there when the store is too slow, full or unwritable.
    """
    from perflow.collect.delivery import deliver_leftovers, own_spools
    from perflow.render.text import plural
    from perflow.site.config import site_config
    from perflow.site.sweep import deliver_for_everyone

    spool = site_config()["spool"]
    if all_users:
        if os.geteuid() != 0:
            raise UsageError("--all-users needs root. Without it, your own profiles are delivered.")
        failures = deliver_for_everyone(Path(spool))
    else:
        run_ids, failures = deliver_leftovers(own_spools(spool))
        tell(f"delivered this node's part of {plural(len(set(run_ids)), 'run')}.")
    sys.exit(1 if failures else 0)
