"""PerFlow as a user meets it: the command, and SQL over a store of the test's own."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import perflow
from harness.steal import timing
from perflow.grammar import probe_event
from perflow.on_demand import fresh_catalog
from perflow.resources import runtime_library
from perflow.store.paths import Store
from perflow.store.views import views_in
from perflow.tables.catalog import TABLES
from perflow.tables.verdicts import PART_COLUMNS

PERFLOW = Path(sys.executable).with_name("perflow")


def can_count(event):
    return probe_event(event).errno == 0


def needs_event(event):
    return pytest.mark.skipif(not can_count(event), reason=f"this machine cannot count {event}")


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
LATEST = "run_id = (select arg_max(run_id, started_at) from runs)"


def wait_until(condition, timeout=60):
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        if waited > timeout:
            pytest.fail("the condition never held")
        time.sleep(min(0.3, 0.05 + waited / 10))
    return result


class User:
    def __init__(self, folder, environment=None):
        self.folder = folder
        self.identity = {}  # for a user other than the one who runs the tests
        self.prefix = ()  # for commands that run in a network namespace
        self.store = folder / "store"
        (folder / "tmp").mkdir(exist_ok=True)
        self.environment = dict(environment or os.environ) | {
            "PERFLOW_STORE": str(self.store),
            "TMPDIR": str(folder / "tmp"),
            "PATH": f"{PERFLOW.parent}:{os.environ['PATH']}",
        }

    @property
    def own(self):
        (folder,) = self.store.iterdir()
        return folder

    def start(self, *command, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [word if isinstance(word, bytes) else str(word) for word in (*self.prefix, *command)],
            env=self.environment | {key: str(value) for key, value in (env or {}).items()},
            cwd=self.folder,
            text=True,
            errors="backslashreplace",
            **pipes | self.identity | options,
        )

    def execute(self, *command, code=0, timeout=180, **options):
        with self.start(*command, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        # Not by `assert`, which a `timing` block would take for a missed timing and retry.
        if code not in (None, process.returncode):
            pytest.fail(f"it exited with {process.returncode}, not {code}:\n{stdout}\n{stderr}")
        if re.search(r"Traceback|\.py:\d+: \w+Warning", stderr):
            pytest.fail(stderr)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def perflow(self, *arguments, **options):
        return self.execute("perflow", *arguments, **options)

    def profile(self, *command, spec="", **options):
        return self.perflow("run", "-e", spec, "--", *command, **options)

    def assert_unchanged(self, *command, spec="", **options):
        """It prints and ends the same, profiled or not. Returns the profiled result."""
        plain = self.execute(*command, **options)
        profiled = self.profile(*command, spec=spec, **options)
        assert (profiled.returncode, profiled.stdout) == (plain.returncode, plain.stdout)
        assert re.sub(r"(?m)^perflow: .*\n", "", profiled.stderr) == plain.stderr
        return profiled

    def preload(self, *command, env=None, **options):
        by_hand = {"LD_PRELOAD": runtime_library(), "PERFLOW_OUTPUT_DIR": "out"}
        return self.execute(*command, env=by_hand | (env or {}), **options)

    def sql(self, query, *parameters):
        """With only the views that it names, as `perflow sql` has: all take five times as long."""
        with fresh_catalog(Store.locate(self.store)).connect(views_in(query)) as connection:
            return connection.execute(query, parameters).fetchall()

    def row(self, query, *parameters):
        (row,) = self.sql(query, *parameters)
        return row

    def value(self, query, *parameters):
        (value,) = self.row(query, *parameters)
        return value

    def tables(self):
        with perflow.connect(self.store) as connection:
            return {t: connection.sql(f"from {t} order by all").fetchall() for t in TABLES}

    def findings(self):
        """The latest run's, by kind."""
        columns = "kind", "message", "cost_s", "ranks", "function", "evidence", "next_step"
        rows = self.sql(f"select {', '.join(columns)} from findings where {LATEST}")
        return {row[0]: SimpleNamespace(**dict(zip(columns, row, strict=True))) for row in rows}

    def assert_parts_add_up(self):
        """And not by calling much of the time unexplained."""
        for *parts, elapsed_s in self.sql(
            f"select {', '.join(PART_COLUMNS)}, elapsed_s from verdicts"
        ):
            assert sum(parts) == pytest.approx(elapsed_s)
            assert min(parts) > -1e-9
            with timing():
                assert parts[PART_COLUMNS.index("unexplained_s")] < 0.05 * elapsed_s

    def assert_all_sent_was_received(self):
        pairs = self.sql("select messages, bytes, messages_received, bytes_received from messages")
        assert pairs
        assert [pair[:2] for pair in pairs] == [pair[2:] for pair in pairs]

    def self_seconds(self):
        return dict(self.sql("select function, sum(self_s) from functions group by 1"))

    def stacks_of(self, leaf):
        """The distinct call paths that end in `leaf`, from main or the thread's start on."""
        rows = self.sql("select distinct frames from stacks where frames[-1] = ?", leaf)
        return [
            frames[frames.index("main") :] if "main" in frames else frames for (frames,) in rows
        ]

    def complete_share(self):
        query = "select sum(samples) filter (status = 'complete') / sum(samples) from stacks"
        return self.value(query)

    def splits(self, *keys):
        """For the `split` program: three_quarters' share of the two functions, in percent."""
        return self.sql(f"""
            select {"".join(f"{key}, " for key in keys)}
                100 * sum(cpu_s) filter (frames[-1] = 'three_quarters') / sum(cpu_s)
            from stacks where frames[-1] in ('three_quarters', 'one_quarter')
            group by all order by all""")

    def sampled_over_user_time(self):
        return self.value("select sum(cpu_s) / (select sum(user_s) from processes) from stacks")
