"""The kept node files of planted troubles, whose answers depend on no clock and no machine."""

import json
import shutil
import zlib
from types import SimpleNamespace

from click.testing import CliRunner

from harness.apps import ROOT
from perflow.cli.main import perflow
from perflow.on_demand import process_now
from perflow.process.batch import Batch
from perflow.store import pending
from perflow.store.catalog import Catalog
from perflow.store.paths import Store
from perflow.store.views import views_in

TROUBLES = ROOT / "tests/stores/troubles"
NAMES = sorted(path.name for path in TROUBLES.glob("*/"))


def run_id(name):
    return f"r{zlib.crc32(name.encode()):08x}"


class KeptRuns:
    """A store with some of them. Its commands run in this process, which spares their imports."""

    def __init__(self, root):
        self.store = Store(root)

    def deliver(self, *names):
        folder = self.store.own.prepare()
        for name in names:
            target = folder.nodes / run_id(name)
            shutil.copytree(TROUBLES / name, target, ignore=shutil.ignore_patterns("*.txt"))
            pending.mark_again(folder, run_id(name))
        return self

    def publish(self, *names):
        self.deliver(*names)
        process_now(Batch.of(self.store.own, pending.pending_runs(self.store.own)))
        return self

    def sql(self, query, *parameters):
        with Catalog(self.store).connect(views_in(query)) as connection:
            return connection.execute(query, parameters).fetchall()

    def perflow(self, *arguments, code=0):
        """A trouble's name stands for its run's id."""
        words = [run_id(word) if word in NAMES else str(word) for word in arguments]
        environment = {"PERFLOW_STORE": str(self.store.root)}
        result = CliRunner().invoke(perflow, words, env=environment, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.perflow(*arguments, "--format=json"))

    def findings(self, name):
        """By kind."""
        columns = "kind", "message", "cost_s", "ranks", "function", "evidence", "next_step"
        rows = self.sql(f"select {', '.join(columns)} from findings where run_id = ?", run_id(name))
        return {row[0]: SimpleNamespace(**dict(zip(columns, row, strict=True))) for row in rows}
