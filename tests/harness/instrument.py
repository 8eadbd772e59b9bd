"""Instruments programs in the test's own process, and reads counts straight from their spools.

That takes a tenth of the time of the command, the collector and the store.
"""

import contextlib
import importlib
import io
import json
import os
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from harness.apps import ROOT, compile_app
from harness.user import User
from perflow.collect.probe_catalog import Probes
from perflow.collect.process_images import read_images
from perflow.collect.sources.markers import region_rows
from perflow.collect.spool import open_spool

APPS = ROOT / "tests/instrument/apps"
EVERYTHING = "--min-instructions=0"

# From how the programs are written.
C_CALLS = {
    "main": 1, "before_main": 1, "after_main": 1, "leaf": 1000, "fibonacci": 1973, "descend": 300,
    "through_pointer": 1, "ping": 501, "pong": 500, "choose": 10, "interpret": 1,
    "has_cold_part": 10, "rarely": 2, "compare": 1, "add_all": 1, "extended": 1, "swap": 1,
    "mix": 1, "keeps_registers": 1, "frugal": 10, "lands": 7, "is_jumped_over": 7, "jumps": 7,
    "after_jump": 10, "raises": 6, "handler": 6, "in_handler": 6, "coroutine": 1, "yields": 4,
    "thread": 4, "in_thread": 20000, "ends_thread": 4, "cleans_up": 4, "never_called": 0,
}  # fmt: skip
CXX_CALLS = {
    "main": 1, "rethrows(int)": 30, "unwinds(int)": 30, "thrower(int)": 30, "Guard::~Guard()": 30,
    "after_catch()": 5, "shapes::Square::area() const": 10, "shapes::Circle::area() const": 20,
    "int scaled<int>(int)": 1, "double scaled<double>(double)": 1,
}  # fmt: skip
FORTRAN_CALLS = {
    "main": 1, "grid::relax": 20, "grid::average": 1000, "grid::moves": 255, "show": 4,
}  # fmt: skip
PROGRAMS = {
    "calls.c": (C_CALLS, "-fexceptions"),
    "throws.cpp": (CXX_CALLS,),
    "heat.f90": (FORTRAN_CALLS, "-fno-inline"),
}


class Lab(User):
    def build(self, source, *flags, name=None, compiler=None):
        output = self.folder / (name or Path(source).stem)
        flags = *PROGRAMS.get(source, [None])[1:], *flags
        return compile_app(APPS / source, output, *flags, compiler=compiler)

    @contextlib.contextmanager
    def _as_user(self):
        with (
            mock.patch.dict(os.environ, self.environment),
            mock.patch.object(tempfile, "tempdir", None),
            contextlib.chdir(self.folder),
        ):
            yield

    def call(self, name, *words):
        """Returns the command's output, or raises its error."""
        command = importlib.import_module(f"perflow.cli.{name}").command
        with self._as_user(), contextlib.redirect_stdout(io.StringIO()) as said:
            command.main([str(word) for word in words], standalone_mode=False)
        return said.getvalue()

    def show(self, *options):
        return self.call("regions", *options)

    def sql(self, query, *parameters):
        with self._as_user():
            return super().sql(query, *parameters)

    def instrument(self, program, *options):
        """Returns what `--format json` prints, with the copy's `path` and the `skipped` by name."""
        path = self.folder / f"{Path(program).name}.inst"
        words = "--format=json", "-o", path, *options, "--", program
        survey = json.loads(self.call("instrument", *words))
        skipped = {each["function"]: each["skipped"] for each in survey["functions"]}
        chosen = {name for name, reason in skipped.items() if not reason}
        return SimpleNamespace(**survey, path=path, skipped=skipped, chosen=chosen)

    def record(self, *words, env=None, **options):
        """Adds the calls by name and by path, and what ran, to what `execute` returns."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        result = self.execute(*words, env={"PERFLOW_SPOOL_DIR": folder} | (env or {}), **options)
        result.calls, result.paths, result.ran, result.loops = Counter(), Counter(), set(), []
        result.rows = []
        for image in read_images(sorted(folder.glob("*.spool")))[0]:
            with open_spool(image.path) as spool:
                probes = Probes(spool)
                result.rows += region_rows(spool, image.row | {"process": 0}, probes)
                result.ran |= {probe["name"] for probe in probes.coverage() if probe["ran"]}
                result.loops += probes.loop_rows(0)
        for row in result.rows:
            result.calls[row["path"][-1]] += row["calls"]
            result.paths[tuple(row["path"])] += row["calls"]
        return result

    def record_unchanged(self, original, copy, *arguments, prefix=(), **options):
        plain = self.execute(*prefix, original, *arguments, code=None, **options)
        assert plain.returncode >= 0
        result = self.record(*prefix, copy, *arguments, code=plain.returncode, **options)
        assert (result.stdout, result.stderr) == (plain.stdout, plain.stderr)
        return result


def only(counts, wanted):
    return {name: counts[name] for name in wanted}


def assert_c_paths(paths):
    """Where the calls of calls.c are, whatever it is built with."""
    wanted = {
        ("main", "lands", "is_jumped_over", "jumps"): 7,
        ("main", "lands", "after_jump"): 7,
        ("main", "has_cold_part", "rarely"): 2,
        ("main", "compare"): 1,
        ("thread", "in_thread"): 20000,
        ("main", *["fibonacci"] * 3): 4,
        ("main", *["descend"] * 127): 1,
        ("[untimed]", "descend"): 173,
        ("after_main",): 1,
    }
    assert only(paths, wanted) == wanted
    assert sum(n for path, n in paths.items() if path[-3:-1] == ("raises", "handler")) == 6


def assert_cxx_paths(paths):
    wanted = {
        ("main", "rethrows(int)", "unwinds(int)", "thrower(int)"): 30,
        ("main", "rethrows(int)", "unwinds(int)", "Guard::~Guard()"): 20 + 10,
        ("main", "after_catch()"): 5,
    }
    assert only(paths, wanted) == wanted
