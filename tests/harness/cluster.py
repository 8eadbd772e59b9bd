"""A sandbox cluster that outlives one command."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.apps import need
from harness.user import User, wait_until

# Prints the cluster's environment, and keeps it up until its input closes.
HOLD = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


@contextmanager
def sandbox(user, perflow="perflow", *options):
    need("srun")
    command = perflow, "sandbox", *options, "--", sys.executable, "-c", HOLD
    with user.start(*command, stdin=subprocess.PIPE, stderr=None) as process:
        yield json.loads(process.stdout.readline())
        process.stdin.close()
        process.wait(60)


class ClusterUser(User):
    @property
    def config(self):
        return Path(self.environment["PERFLOW_CONFIG"])

    @property
    def spool(self):
        return self.config.parents[1] / "spool"

    @contextmanager
    def site_settings(self, **settings):
        original = self.config.read_text()
        self.config.write_text(original + "".join(f"{k} = {v}\n" for k, v in settings.items()))
        try:
            yield
        finally:
            self.config.write_text(original)

    def srun(self, *arguments, **options):
        return self.execute("srun", *arguments, **options)

    def submit(self, script, *arguments):
        (self.folder / "job.sh").write_text(f"#!/bin/bash\n{script}\n")
        return int(self.execute("sbatch", "--parsable", *arguments, "job.sh").stdout)

    def output_of(self, job):
        path = self.folder / f"slurm-{job}.out"
        return path.read_text() if path.exists() else ""

    def wait_for(self, job, timeout=90):
        wait_until(lambda: not self.execute("squeue", "-h", "-j", job).stdout, timeout)

    def sbatch(self, script, *arguments):
        job = self.submit(script, *arguments)
        self.wait_for(job)
        return job

    def leave_idle(self):
        self.execute("scancel", "--partition=main")
        wait_until(lambda: not self.execute("squeue", "-h").stdout)
        for step in self.spool.glob("*/*"):
            shutil.rmtree(step, ignore_errors=True)
        assert "drain" not in self.execute("sinfo", "-h", "-o", "%T").stdout

    def settle(self):
        """Until no collector is at work: an automatic step does not wait for its own."""
        try:
            wait_until(lambda: not list(self.spool.glob("*/*/step.facts")))
        except pytest.fail.Exception:
            left = [facts.parent.name for facts in self.spool.glob("*/*/step.facts")]
            again = self.perflow("collect", code=None).stderr
            pytest.fail(f"{left} stayed in the spool. `perflow collect` then said: {again}")

    def tally(self):
        return Counter("".join(path.read_text() for path in self.spool.glob("tally.*")))

    @contextmanager
    def counting(self):
        """Yields what the block adds to the tally, which is filled in at its end."""
        before, added = self.tally(), Counter()
        yield added
        added.update(self.tally() - before)

    def node_files(self):
        return sorted(self.store.glob("*/nodes/*/*.parquet"))
