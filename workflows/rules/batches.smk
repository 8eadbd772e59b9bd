# Finds the new runs. The store's log records what is done, so Snakemake keeps no state.

import sys
from pathlib import Path

from perflow.process.batch import plan
from perflow.store.paths import Store

BATCHES = plan(Store.locate(config.get("store")).own, Path("batches"))
PYTHON = sys.executable


wildcard_constraints:
    batch=r"\d+",
