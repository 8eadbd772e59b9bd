# Finds the new runs. The store's log records what is done, so Snakemake keeps no state.

import os
import sys
from pathlib import Path

from perflow.process.batch import Batch, plan
from perflow.store.paths import Store

BATCHES = plan(Store.locate(config.get("store")).own, Path("batches"))
PYTHON = sys.executable


def node_files(wildcards):
    # Ancient, since they never change, and the clocks of the nodes that wrote them may be ahead.
    # Relative, since Snakemake would read braces in the store's path as wildcards.
    runs = Batch.load(Path(f"batches/{wildcards.batch}.json")).runs
    return [ancient(os.path.relpath(path.resolve())) for paths in runs.values() for path in paths]


wildcard_constraints:
    batch=r"\d+",
