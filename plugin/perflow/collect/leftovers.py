"""Delivers one user's waiting steps, for the node's timer. It needs only the node's package."""

import logging
import sys

from perflow.collect.tuning import tune_for_collecting

if __name__ == "__main__":
    tune_for_collecting()
    logging.basicConfig(format="perflow: %(message)s")
    from perflow.collect.delivery import deliver_leftovers, own_spools
    from perflow.config import site_config

    sys.exit(1 if deliver_leftovers(own_spools(site_config()["spool"]))[1] else 0)
