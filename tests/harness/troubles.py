"""The kept node files of planted troubles, whose answers depend on no clock and no machine."""

import shutil

from harness.apps import ROOT
from perflow.process.batch import Batch
from perflow.process.fresh import process_now
from perflow.store import pending
from perflow.store.paths import Store

TROUBLES = ROOT / "tests/stores/troubles"
NAMES = sorted(path.name for path in TROUBLES.glob("*/"))


def deliver(store, *names):
    """Each one's name is its run's id."""
    folder = Store(store).own.prepare()
    for name in names:
        shutil.copytree(TROUBLES / name, folder.nodes / name)
        pending.mark_again(folder, name)
    return folder


def publish(store, *names):
    folder = deliver(store, *names)
    process_now(Batch.of(folder, list(names)))
    return folder
