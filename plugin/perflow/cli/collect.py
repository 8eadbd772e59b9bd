import sys
from pathlib import Path

import click

from perflow.cli.messages import tell
from perflow.cli.options import all_users_option, begin_for_all_users


@click.command("collect")
@all_users_option
def command(all_users: bool) -> None:
    """Deliver the profiles that are left in this node's spool.

    A step leaves its profile there when the store is too slow, full or unwritable.
    """
    from perflow.collect.delivery import deliver_leftovers, own_spools
    from perflow.config import site_config
    from perflow.site.sweep import deliver_for_everyone, publish_tally
    from perflow.text import plural

    spool = site_config()["spool"]
    if all_users:
        begin_for_all_users()
        failures = deliver_for_everyone(Path(spool))
        publish_tally(site_config())
    else:
        run_ids, failures = deliver_leftovers(own_spools(spool))
        tell(f"delivered this node's part of {plural(len(set(run_ids)), 'run')}.")
    sys.exit(1 if failures else 0)
