"""A source takes only files of its own, and a line in four lists. CONTRIBUTING.md explains them."""

import json
import os
import shutil
import site
import subprocess
import sys
import zipfile

import pyarrow.parquet as pq
import pytest

from harness.apps import ROOT
from perflow.resources import packaged
from perflow.store.paths import Store

EXAMPLE = ROOT / "tests/example_source"
# Each is a file, the text that the new line goes before, and the line.
EDITS = [
    ("runtime/sources.def", 'SWITCH(MEM, "mem")', 'SWITCH(EXAMPLE, "example")'),
    ("runtime/sources.def", "SOURCE(markers)", "SOURCE(example)"),
    ("runtime/spool/format.h", "};\n\nstruct pf_section {", "    PF_SECTION_VISIT = 33,"),
    ("plugin/perflow/sources.py", '    "valgrind",', '    "example",'),
]


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """A copy of the checkout with the example in it, built."""
    tree = tmp_path_factory.mktemp("extended")
    for folder in ("observer", "plugin", "runtime", "tools", "workflows"):
        shutil.copytree(ROOT / folder, tree / folder)
    shutil.copy(ROOT / "CMakeLists.txt", tree)
    own = [path.relative_to(EXAMPLE) for path in EXAMPLE.rglob("*") if path.is_file()]
    assert [path for path in own if (tree / path).exists()] == []
    shutil.copytree(EXAMPLE, tree, dirs_exist_ok=True)
    for name, anchor, line in EDITS:
        before, after = (tree / name).read_text().split(anchor)
        (tree / name).write_text(f"{before}{line}\n{anchor}{after}")
    for arguments in (
        ["-B", "build", "-DPF_OPTIMIZE=-O1"],
        ["--build", "build", "-j2"],
        ["--install", "build", "--prefix", "plugin"],
    ):
        subprocess.run(["cmake", *arguments], cwd=tree, check=True, capture_output=True)
    shutil.copy(packaged("lib/plotly.min.js"), tree / "plugin/perflow/lib")  # as pip's build does
    return tree


def test_it_reaches_sql_the_findings_the_report_and_the_page(extended, user, apps):
    def perflow(*arguments):
        # Without `site`, which would load the checkout's own package.
        paths = os.pathsep.join([str(extended / "plugin"), *site.getsitepackages()])
        command = sys.executable, "-S", "-m", "perflow", *arguments
        return user.execute(*command, env={"PYTHONPATH": paths}).stdout

    shutil.copytree(ROOT / "tests/stores/format-1/user", Store(user.store).own.path)
    cpu = max(os.sched_getaffinity(0))
    perflow("run", "-e", "example", "--", "taskset", "-c", cpu, apps.split, 0.2)
    perflow("tag", "last", "pinned")

    query = "select cpu, samples, note from cpu_visits where samples > 10"
    (row,) = json.loads(perflow("sql", query, "--format=json"))
    assert (row["cpu"], row["note"]) == (cpu, "private")
    (report,) = json.loads(perflow("report", "tag:pinned", "--format=json"))["reports"]
    assert report["cpus"][0]["cpu"] == cpu
    assert "Samples by CPU" in perflow("report", "tag:pinned")
    assert "Samples by CPU" in perflow("report", "tag:pinned", "--html", "-")
    assert "Samples by CPU" not in perflow("report", "tag:baseline")

    # The first run may have had a sample in taskset, before that chose the CPU.
    perflow_on_one_cpu = "run", "-e", "example,tag=confined", "--", apps.split, 0.1
    user.prefix = "taskset", "-c", cpu
    perflow(*perflow_on_one_cpu)
    assert f"It ran only on CPU {cpu}." in perflow("report", "tag:confined")

    perflow("export", "tag:confined", "--redact", "--to", "perflow", "-o", "run.perflow")
    with zipfile.ZipFile(user.folder / "run.perflow").open("cpu_visits.parquet") as file:
        assert pq.read_table(file)["note"].to_pylist() == [None]

    # This PerFlow lacks the table, as an older one would, and keeps it.
    user.perflow("process")
    user.perflow("delete", "--yes", "tag:confined")
    assert json.loads(perflow("sql", query, "--format=json")) == [row]


def test_the_guide_names_each_file_and_edit():
    guide = (ROOT / "CONTRIBUTING.md").read_text()
    own = [path.relative_to(EXAMPLE) for path in EXAMPLE.rglob("*.*") if path.suffix != ".pyc"]
    assert [path for path in own if str(path) not in guide] == []
    assert [line for _, _, line in EDITS if line.strip() not in guide] == []
