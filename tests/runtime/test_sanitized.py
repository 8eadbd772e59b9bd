"""The runtime, the observer and the plugin, built with ASan and UBSan, at work."""

import os
import subprocess
import sys

import pytest

from harness.apps import ROOT, need
from harness.mpi import build, mpirun
from perflow.collect.spool import open_spool
from perflow.resources import runtime_library, source_library
from perflow.site.plugin import SHARED_SOURCES

SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitized")
    options = "-DCMAKE_C_COMPILER=gcc", f"-DCMAKE_C_FLAGS={' '.join(SANITIZE)}", "-DPF_OPTIMIZE=-O0"
    subprocess.run([need("cmake"), "-S", ROOT, "-B", folder, *options], check=True)
    subprocess.run(
        ["cmake", "--build", folder, "-t", "perflow_mpi_sampler", "perflow_io", "perflow-observer"],
        check=True,
    )
    return folder


@pytest.fixture(scope="module")
def preload(built):
    asan = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    return f"{asan}:{built}/libperflow_mpi_sampler.so:{built}/libperflow_io.so"


PROGRAMS = {
    "threads": lambda apps: ([], [apps.guests, "threads"]),
    "forks": lambda apps: ([], [apps.lives, "family"]),
    "libraries": lambda apps: (
        [],
        [apps.lives, "libraries", apps.library("first"), apps.library("other")],
    ),
    "signals": lambda apps: ([], [apps.lives, "own_handler"]),
    "signal stacks": lambda apps: ([], [apps.signal_stacks, "one_handler_in_another"]),
    "seccomp": lambda apps: ([], [apps.confined, "harmless_filter"]),
    "files": lambda apps: ([], [apps.files, "many", 3000]),
    "OpenMP": lambda apps: ([], [apps.build("regions", "regions.c", "-fopenmp"), "tasks"]),
    "messages": lambda apps: (
        mpirun("openmpi", 4),
        [build(apps, "openmpi", "point.c"), "everything"],
    ),
    "collectives": lambda apps: (mpirun("openmpi", 4), [build(apps, "openmpi", "collective.c")]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_runtime(user, apps, preload, name):
    launcher, command = PROGRAMS[name](apps)
    variables = f"LD_PRELOAD={preload}", "PERFLOW_SPEC=freq=5000,io,waits", "PERFLOW_OUTPUT_DIR=out"
    user.execute(*launcher, "env", *variables, *command, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert list(user.folder.glob("out/*.pflw"))


OBSERVED = {
    **{
        name: PROGRAMS[name]
        for name in ("threads", "forks", "libraries", "signal stacks", "messages")
    },
    "garbage on the stack": lambda apps: ([], [apps.frames, "garbage"]),
    "static": lambda apps: ([], [apps.build("waits-static", "waits.c", "-static"), "poll", 0.2]),
    "frame pointers": lambda apps: ([], [apps.build("waits-O0", "waits.c", "-O0"), "lock", 0.2]),
    "deep": lambda apps: ([], [apps.unseen, "deep"]),
    "unlinked": lambda apps: (
        [],
        [apps.unseen, "unpacked", "unlink", apps.library("first")],
    ),
}


@pytest.mark.parametrize("name", OBSERVED)
def test_the_observer(user, apps, built, name):
    launcher, command = OBSERVED[name](apps)
    variables = {
        "PERFLOW_SPEC": "nopreload,freq=5000,page-faults",
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    lifeline, held = os.pipe()
    with user.start(*launcher, *command, stdout=subprocess.DEVNULL) as job:
        words = built / "perflow-observer", user.folder, f"0:{job.pid}"
        with user.start(*words, env=variables, stdin=subprocess.PIPE, stdout=lifeline) as observer:
            assert job.wait() == 0
            assert (observer.communicate()[1], observer.returncode) == ("", 0)
    os.close(held), os.close(lifeline)
    with open_spool(min(user.folder.glob("*.observer"))) as spool:
        assert spool.has_flag("EXITED")


@pytest.mark.parametrize("case", ["known", "mappings", "events", "touches"])
def test_the_heap_and_its_accesses(user, apps, preload, case):
    heap = source_library("heap")  # it comes before ASan, so it cannot itself be built with it
    variables = (
        f"LD_PRELOAD={heap}:{preload}",
        "PERFLOW_SPEC=heap=exact,mem",
        "PERFLOW_OUTPUT_DIR=out",
    )
    options = {"ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0"}
    user.execute("env", *variables, apps.allocates, case, env=options)
    with open_spool(min(user.folder.glob("out/*.spool"))) as spool:
        assert spool.table("heap_site")["allocations"].sum() >= 1


@pytest.mark.parametrize(
    ("spec", "settings", "runs", "said"),
    [
        ("io,tag=" + "x" * 256, "", 1, ""),
        ("", "mode = auto\nmin_seconds = 100\nauto_users = !nobody", 0, ""),
        ("x" * 3000, "", 0, "too long"),
        ("cycles", "spool = /" + "x" * 4090, 0, "cannot use the spool"),
    ],
    ids=["requested", "brief", "long SPEC", "long path"],
)
def test_the_plugin(user, apps, spec, settings, runs, said):
    need("srun")
    sources = [*ROOT.glob("spank/*.c"), *(ROOT / "runtime" / name for name in SHARED_SOURCES)]
    host = apps.build("spank_host", "spank_host.c", *SANITIZE, f"-I{ROOT}/runtime", *sources)
    config = user.folder / "perflow.conf"
    config.write_text(
        f"runtime = {runtime_library()}\npython = {sys.executable}\nslurm_bin = /nonexistent\n"
        f"spool = {user.folder}/spool\n{settings}\n"
    )
    # The processes that its hooks start have nowhere to print.
    options = f"log_path={user.folder}/report:detect_leaks=0"
    user.environment |= {"ASAN_OPTIONS": options, "UBSAN_OPTIONS": options}
    result = user.execute(
        host, f"config={config}", spec, "sh", "-c", "exit 3", "y" * 50_000, code=3
    )
    assert "".join(path.read_text() for path in user.folder.glob("report*")) == ""
    assert said in result.stderr
    assert user.value("select count(*) from runs where exit_code = 3") == runs
