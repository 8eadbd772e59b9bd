"""R's and Java's frames, and generated code that no interpreter describes."""

import subprocess
from pathlib import Path

import pytest

from harness.apps import SOURCES, need
from harness.interpreters import SCRIPTS, both_ways, each_java, heavy_percent, java, unread_share
from harness.steal import timed, timing
from harness.user import needs_event

inside_and_outside = pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        ("preload", 1),
        pytest.param("nopreload", 4, marks=[pytest.mark.undisturbed, needs_event("task-clock")]),
    ],
)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    sources = SCRIPTS / "Split.java", SOURCES / "Garbage.java"
    subprocess.run([need("javac"), "--release", "11", "-d", folder, *sources], check=True)
    return folder


@inside_and_outside
def test_r_by_function(user, spec, seconds):
    user.profile(need("Rscript"), SCRIPTS / "split.R", seconds, spec=spec)
    assert heavy_percent(user) == timed(75, abs=3)
    query = "select arg_max([frames, modules], cpu_s) from stacks where frames[-1] = 'light'"
    assert user.value(query) == [
        ["<top level>", "work", "lapply", "light"],
        ["<script>", "<script>", "base", "<script>"],
    ]
    assert user.value("select language from functions where function = 'heavy'") == "r"
    assert user.row("select app, interpreter from runs") == ("split.R", "R")


def test_r_s_workers_belong_to_their_script(user):
    script = """slow <- function(n) while (proc.time()[[1]] < 0.8) sum(stats::runif(n))
workers <- parallel::makeCluster(2, master = "127.0.0.1")
invisible(parallel::parLapply(workers, c(1e4, 1e4), slow))
parallel::stopCluster(workers)"""
    (user.folder / "cluster.R").write_text(script)
    user.profile(need("Rscript"), "cluster.R")
    assert user.value("select app from runs") == "cluster.R"
    assert (
        user.value("select arg_max(module, total_s) from functions where function = 'runif'")
        == "stats"
    )


@each_java
@inside_and_outside
def test_java_by_method(user, classes, version, spec, seconds):
    user.profile(java(version), "-cp", classes, "demo.Split", seconds, 1000, spec=spec)
    assert heavy_percent(user) == timed(75, abs=3)
    query = "select arg_max(frames, cpu_s) from stacks"
    assert user.value(query) == [f"demo.Split.{name}" for name in ("main", "heavy", "churn")]
    query = "select arg_max(frames[:2], wall_s) from wall_stacks where state = 'blocked'"
    assert user.value(query) == ["demo.Split.main", "demo.Split.nap"]
    with timing():
        assert unread_share(user) < 0.03


@each_java
@pytest.mark.parametrize("option", ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_java_in_each_tier(user, classes, version, option):
    user.profile(java(version), option, "-cp", classes, "demo.Split", 0.8)
    assert heavy_percent(user) == timed(75, abs=3)
    assert user.complete_share() > 0.97


@each_java
def test_the_jvm_s_own_threads_are_set_apart(user, version):
    """The compiler is a large program, with much inlining, many stubs and much garbage."""
    javac = Path(java(version)).with_name("javac")
    user.profile(javac, "-J-Xmn4m", "-d", ".", SCRIPTS / "Split.java", spec="freq=5000")
    marks = "select distinct frames from stacks where modules[1] = 'java' and frames[1] ^@ '['"
    assert sorted(user.sql(marks)) == [(["[JIT compilation]"],), (["[garbage collection]"],)]
    assert user.value("select count(*) from functions where language = 'java'") > 300
    assert user.complete_share() > 0.97


@both_ways
@pytest.mark.parametrize(
    ("way", "name"), [("map", "count_down"), ("dump", "count_down"), ("none", "[generated code]")]
)
def test_generated_code_is_beneath_its_caller(user, apps, way, name, spec):
    written = user.profile(apps.build("jit", "scripts/jit.c"), way, spec=spec).stdout
    for path in written.split():
        Path(path).unlink()
    frames, modules = user.row("select arg_max(frames, cpu_s), arg_max(modules, cpu_s) from stacks")
    assert (frames[-2].partition(".")[0], frames[-1]) == ("enter", name)
    assert modules[-1] == "[generated code]"
    assert ("ENABLE_JITPROFILING" in user.perflow("report").stdout) == (way == "none")
