"""Python's frames, in each version, from inside and from outside."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.apps import ROOT, line_of, need
from harness.interpreters import (
    SCRIPTS,
    both_ways,
    each_python,
    heavy_percent,
    python,
    unread_share,
)
from harness.steal import timed, timing
from harness.user import needs_event
from perflow.temporary import plain_folder
from python_layouts import layout_of, row_of

SPLIT, TROUBLES = SCRIPTS / "split.py", SCRIPTS / "troubles.py"


def assert_split(user, within):
    assert heavy_percent(user) == timed(75, abs=within)
    query = """select function, module, file, line, language from script_lines
        order by script_s desc limit 2"""
    assert user.sql(query) == [
        (name, "split.py", str(SPLIT), line_of(SPLIT, f"{marker}'s line"), "python")
        for name, marker in (("Model.heavy", "heavy"), ("light", "light"))
    ]
    assert user.row("select app, interpreter from runs") == ("split.py", "python")


@each_python
def test_a_known_split(user, version):
    user.profile(python(version), SPLIT, 0.8)
    assert_split(user, 3)
    query = "select distinct frames from stacks where frames[-1] = 'light'"
    assert user.sql(query) == [(["<module>", "main", "work", "light"],)]
    assert unread_share(user) < 0.02


@needs_event("task-clock")
@pytest.mark.undisturbed
@each_python
def test_a_known_split_from_outside(user, version):
    user.profile(python(version), SPLIT, 2.5, spec="nopreload")
    assert_split(user, 3)
    query = "select sum(cpu_s) filter (frames[1] = '<module>') / sum(cpu_s) from stacks"
    with timing():
        assert user.value(query) > 0.95


@pytest.mark.parametrize(
    "way", ["threads", "fork", "spawn", "forkserver", "asyncio", "generator", "greenlet"]
)
def test_each_way_to_run_a_function(user, way):
    with plain_folder() as plain:  # for the fork server's socket
        user.profile(sys.executable, SPLIT, 1, way, env={"TMPDIR": plain})
    assert_split(user, 3)
    ((caller, *rest),) = user.row(
        "select distinct frames[-3:] from stacks where frames[-1] = 'light'"
    )
    callers = {
        "asyncio": "serve",
        "generator": "generate",
        "threads": "Thread.run",
        "greenlet": way,
    }
    assert (caller.partition("::")[0], rest) == (
        callers.get(way, "BaseProcess.run"),
        ["work", "light"],
    )
    assert user.sql("select program from programs where user_s > 0.1") == [("split.py",)]


@each_python
def test_threads_have_their_own_lines(user, version):
    """Without the GIL, each runs a copy of the bytecode."""
    user.profile(python(version), SPLIT, 0.8, "threads")
    assert_split(user, 3)


@needs_event("task-clock")
@pytest.mark.undisturbed
@pytest.mark.parametrize("way", ["threads", "spawn"])
def test_workers_from_outside(user, way):
    user.profile(python(), SPLIT, 4, way, spec="nopreload")
    assert_split(user, 6)


@each_python
def test_a_function_at_a_used_address_has_its_own_name(user, version):
    user.profile(python(version), SCRIPTS / "generated.py", 0.6, spec="freq=4000")
    pairs = user.sql(
        "select distinct frames[-2], frames[-1] from stacks where frames[-1] ^@ 'made_'"
    )
    assert len(pairs) > 100
    assert [pair for pair in pairs if pair[0] != ("even", "odd")[int(pair[1][-1]) % 2]] == []


@each_python
def test_churn_at_the_highest_rate_harms_nothing(user, version, pytestconfig):
    """`--script-samples 1000000` repeats it until it has taken that many."""
    samples, wanted = 0, pytestconfig.getoption("script_samples")
    while samples < wanted:
        command = python(version), "-W", "ignore", SCRIPTS / "churn.py", 0.5
        assert user.profile(*command, spec="freq=10000").stdout == "done\n"
        samples = user.value("select sum(samples) from runs")
    assert unread_share(user) < 0.03
    names = "select function from functions where module in ('churn.py', '<string>')"
    known = r"((\w+|<\w+>)\.)*(<\w+>|Node|__init__|__iter__|descend|stir|made|forever)"
    assert [name for (name,) in user.sql(names) if not re.fullmatch(known, name)] == []


@each_python
def test_the_table_of_layouts_has_what_the_headers_say(version):
    include = subprocess.check_output(
        [python(version), "-c", "import sysconfig; print(sysconfig.get_path('include'))"], text=True
    )
    assert Path(include.strip(), "Python.h").exists()
    table = (ROOT / "runtime/interpreters/python_layouts.def").read_text()
    assert row_of(layout_of(python(version))) in table


def test_an_unknown_version_has_native_frames_and_a_count(user):
    content = bytearray(Path(python()).resolve().read_bytes())
    symbols = subprocess.check_output(["readelf", "-W", "--dyn-syms", "-l", python()], text=True)
    address = int(re.search(r"(\w{16}) .* Py_Version", symbols)[1], 16)
    loads = re.findall(r"LOAD +(\w+) (\w+)", symbols)
    offset, start = max([int(n, 16) for n in load] for load in loads if int(load[1], 16) <= address)
    content[address - start + offset + 2] = 99
    (user.folder / "python3").write_bytes(content)
    (user.folder / "python3").chmod(0o755)
    user.profile("./python3", SPLIT, 0.3)
    query = "select distinct version, supported, stacks = unread from interpreters"
    assert user.sql(query) == [("3.99", False, True)]
    assert user.sql("select distinct language from functions") == [("native",)]
    assert "Python 3.99 is not one that PerFlow can read" in user.perflow("report").stdout


@both_ways
def test_a_program_that_embeds_python_keeps_its_own_frames(user, apps, spec):
    asks = "import sysconfig; print(sysconfig.get_config_var('INSTSONAME'))"
    library = subprocess.check_output([python(), "-c", asks], text=True).strip()
    code = "import time\ndef inner():\n while time.thread_time() < 0.8: sum(range(9999))\ninner()"
    user.profile(apps.build("embeds", "scripts/embeds.c"), library, code, spec=spec)
    frames = user.value("select first(frames order by cpu_s desc) from stacks")
    assert [name.partition(".")[0] for name in frames] == [
        "main",
        "run_plugin",
        "<module>",
        "inner",
    ]


def test_a_library_s_call_is_beneath_its_line_and_native_shows_the_rest(user):
    user.profile(sys.executable, TROUBLES, "multiply", 0.8, env={"OPENBLAS_NUM_THREADS": 1})
    frames, modules = user.row("select arg_max(frames, cpu_s), arg_max(modules, cpu_s) from stacks")
    # On some CPUs, OpenBLAS's kernel is assembly that has no unwind table.
    frames = [frame for frame in frames if frame != "[incomplete]"]
    assert (frames[:2], "openblas" in modules[-1]) == (["<module>", "multiply"], True)
    assert not any("python" in module for module in modules if module)
    query = "select arg_max(line, native_s) from script_lines where function = 'multiply'"
    assert user.value(query) == line_of(TROUBLES, "the multiplying line")
    by_module = json.loads(user.perflow("report", "--by=module", "--format=json").stdout)
    assert by_module[0]["module"] == "numpy"

    trees = [
        json.loads(user.perflow("report", "--tree", "--format=json", *more).stdout)
        for more in ([], ["--native"])
    ]
    names = [{call["function"] for call in tree["calls"]} for tree in trees]
    assert [{"multiply", "_PyEval_EvalFrameDefault"} & each for each in names] == [
        {"multiply"},
        {"multiply", "_PyEval_EvalFrameDefault"},
    ]
    assert trees[0]["cpu_s"] == pytest.approx(trees[1]["cpu_s"])
    folded = user.perflow("export", "--native", "--to=folded", "-o-").stdout
    assert ";multiply;_PyEval_EvalFrameDefault;" in folded
    user.perflow("report", "--native", "--html=page.html")


@both_ways
def test_a_sleep_has_its_line(user, spec):
    user.profile(python(), TROUBLES, "sleep", 1.5, spec=spec)
    query = "select function, line, blocked_s from script_lines order by blocked_s desc limit 1"
    assert user.row(query) == (
        "sleep.<locals>.planted",
        line_of(TROUBLES, "the sleeping line"),
        timed(1.5, abs=0.3),
    )
    assert "slept in sleep.<locals>.planted," in user.findings()["sleep"].message


def test_a_heap_site_has_its_line(user):
    user.profile(python(), TROUBLES, "allocate", 0, spec="heap")
    query = """select function, parse_filename(file), line, frames[1] from heap_sites
        order by allocated_bytes desc limit 1"""
    function, *rest = user.row(query)
    assert function.startswith("allocate")
    assert rest == ["troubles.py", line_of(TROUBLES, "the allocating line"), "<module>"]


def test_each_rank_of_mpi4py_has_its_call_beneath_its_function(user):
    script = """import time
from mpi4py import MPI
def late():
    while time.thread_time() < 1: sum(range(9999))
def meet():
    MPI.COMM_WORLD.Barrier()
late() if MPI.COMM_WORLD.rank else None
meet()"""
    (user.folder / "ranks.py").write_text(script)
    user.profile(need("mpirun.openmpi"), "--oversubscribe", "-n", 2, python(), "ranks.py")
    query = """select distinct rank, frames[2] from wall_stacks
        where frames[2] = 'late' or list_has_any(frames, ['MPI_Barrier', 'PMPI_Barrier'])
            and rank = 0 order by 1"""
    assert user.sql(query) == [(0, "meet"), (1, "late")]


def test_names_that_are_not_ascii_and_a_recursion_past_the_limit(user):
    script = """import time
def größe(n): return größe(n - 1) if n else 計算()
def 計算():
    end = time.thread_time() + 0.2
    while time.thread_time() < end: sum(range(9999))
größe(1), größe(600)"""
    (user.folder / "😀.py").write_text(script)
    user.profile(python(), "😀.py")
    query = """select distinct frames[:2], frames[-2:], modules[-1], status from stacks
        where frames[-1] = '計算' order by status"""
    assert user.sql(query) == [
        (["<module>", "größe"], ["größe", "計算"], "😀.py", "complete"),
        (["[truncated]", "größe"], ["größe", "計算"], "😀.py", "truncated"),
    ]


@pytest.mark.undisturbed
def test_diff_blames_the_script_s_function_after_an_edit_and_a_move(user):
    for folder, factor in (("old", 1), ("new", 5)):
        (user.folder / folder).mkdir()
        copy = Path(shutil.copy(SPLIT, user.folder / folder))
        text = copy.read_text().replace("0.125 * seconds", f"{0.125 * factor} * seconds")
        copy.write_text("\n" * factor + text)
        user.profile(python(), copy, 1, spec=f"tag={folder}")
    runs = [run for (run,) in user.sql("select run_id from runs order by started_at")]
    cause = json.loads(user.perflow("diff", *runs, "--format=json").stdout)["causes"][0]
    assert cause["function"] == "light"
