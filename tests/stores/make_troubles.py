"""Records the node files in troubles/. See README.md.

Run it as `scripts/test tests/stores/make_troubles.py`, on a quiet machine.
"""

import os
import shutil
import sys

import pytest

from harness.apps import ROOT
from harness.cluster import ClusterUser, sandbox
from harness.mpi import build, mpirun
from harness.nodefiles import rewrite
from harness.troubles import TROUBLES
from harness.user import User
from perflow.process.batch import Batch
from perflow.process.source_locations import read_names
from perflow.process.symbolize import NAMES_FILE, symbolize
from perflow.resources import runtime_library
from perflow.store.paths import UserFolder

RATE = "freq=250"  # which keeps the files small
CPU = min(os.sched_getaffinity(0))


def keep(user, apps, name, change=lambda table, rows: None):
    """The user's one run, with its frames named, so that it needs no binary and no path of ours."""
    (run,) = user.own.glob("nodes/*")
    symbolize(Batch.of(UserFolder(user.own), [run.name]), user.folder / "names")
    names = read_names(user.folder / "names" / NAMES_FILE)
    neutral = {
        str(apps.folder): "/home/user",
        str(user.folder): "/home/user",
        str(runtime_library().parent): "/opt/perflow/lib",
        sys.prefix: "/opt/perflow",
        str(ROOT / "tests/apps"): "/home/user",
        str(ROOT): "/opt/perflow",
    }

    def scrub(value):
        if isinstance(value, list):
            return [*map(scrub, value)]
        for ours, theirs in neutral.items() if isinstance(value, str) else ():
            value = value.replace(ours, theirs)
        return value

    shutil.rmtree(TROUBLES / name, ignore_errors=True)
    (TROUBLES / name).mkdir(parents=True)
    for number, path in enumerate(sorted(run.iterdir()), 1):
        binaries, frames = {}, set()

        def edit(table, rows, binaries=binaries, frames=frames, number=number):
            if table == "step":
                rows[0].update(run_id=name, host=f"n{number}", kernel="6.1.0", cpu_model="A CPU")
                rows[0].update(microcode=None)
            elif table == "file":  # the rest are the launcher's, and describe the machine
                rows[:] = [row for row in rows if row["path"].startswith(str(user.folder))]
            elif table == "module":
                binaries |= {row["module"]: (row["path"], row["binary"]) for row in rows}
                for row in rows:
                    if "libperflow" in row["path"]:
                        row["path"] = f"/opt/perflow/lib/{os.path.basename(row['path'])}"
            elif table == "frame":
                frames |= {(row["module"], row["address"]) for row in rows}
            elif table == "name":
                for module, address in sorted(frames):
                    if place := names[binaries[module]].get(address):
                        where = {"module": module, "address": address, "line": place.line}
                        rows.append(
                            where | {"function": place.functions[-1][0], "file": place.file}
                        )
            for row in rows:
                row.update({key: scrub(value) for key, value in row.items()})
            change(table, rows)

        rewrite(path, edit)
        shutil.copy(path, TROUBLES / name / f"n{number}.parquet")


@pytest.mark.parametrize(
    ("name", "spec", "arguments"),
    [
        ("healthy", "waits,io", ["uneven", 0]),
        ("imbalance", "", ["uneven", 0.8]),
        ("waiting", "waits", ["by_turns", 1]),
        ("late_sleeper", "waits", ["late", 1, "sleep", "MPI_Recv"]),
        ("tiny_messages", "", ["pieces", 8]),
        ("large_messages", "", ["pieces", 65536]),
    ],
)
def test_mpi(user, apps, name, spec, arguments):
    program = build(apps, "openmpi", "troubles.c")
    user.profile(*mpirun("openmpi", 2), program, *arguments, spec=f"{RATE},{spec}")
    keep(user, apps, name)


@pytest.mark.parametrize(
    ("name", "spec", "command"),
    [
        ("tiny_io", "io", lambda apps: [apps.files, "pieces", 2]),
        ("large_io", "io", lambda apps: [apps.files, "pieces", 1 << 20]),
        ("oversubscription", "", lambda apps: [apps.crowd, 3 * os.cpu_count(), 0.3]),
        ("bad_binding", "", lambda apps: ["taskset", "-c", CPU, apps.crowd, 2, 0.4]),
        ("two_threads", "", lambda apps: [apps.crowd, 2, 0.8]),
        ("asleep", "", lambda _: ["sleep", 0.5]),
        (
            "thread_imbalance",
            "",
            lambda apps: [apps.build("regions", "regions.c", "-fopenmp"), "shares", 0.25],
        ),
    ],
)
def test_one_process(user, apps, name, spec, command):
    user.profile(*command(apps), spec=f"{RATE},{spec}", env={"OMP_WAIT_POLICY": "active"})
    keep(user, apps, name)


@pytest.mark.parametrize("threads", [1, 2])
def test_scaling(user, apps, threads):
    program = apps.build("regions", "regions.c", "-fopenmp")
    user.profile(program, "amdahl", spec=RATE, env={"OMP_NUM_THREADS": threads})
    keep(user, apps, f"amdahl_{threads}")


def test_interference(user, apps):
    pinned = "taskset", "-c", CPU, apps.crowd, 1
    with user.start(*pinned, 100) as intruder:
        try:
            user.profile(*pinned, 0.5, spec=RATE)
        finally:
            intruder.kill()
    keep(user, apps, "interference")


@pytest.mark.parametrize(
    ("name", "ipc", "misses"), [("high_ipc", 2, 1), ("low_ipc", 0.3, 1), ("cache_misses", 0.4, 120)]
)
def test_stalls(user, apps, name, ipc, misses):
    """The counts are written in, since no program can be relied on to stall."""
    user.profile(apps.crowd, 1, 0.5, spec=f"{RATE},cycles,instructions,l1dcm")
    per_us = {"cycles": 2000, "instructions": 2000 * ipc, "l1dcm": 2 * ipc * misses}

    def count(table, rows):
        for row in rows:
            if table == "sample":
                for i, rate in enumerate(per_us.values()):
                    row[f"count_{i}"] = int(row["weight_us"] * rate)
            elif table == "counter":
                row.update(value=int(500_000 * per_us[row["event"]]), status="counted")

    keep(user, apps, name, count)


@pytest.mark.parametrize(
    ("name", "ranks", "planted"),
    [
        ("v1_base", 1, {}),
        ("v1_again", 1, {}),
        ("v1_slower", 1, {"SLOWER": 0.8}),
        ("v1_spread", 1, {"SPREAD": 1}),
        ("v2_base", 2, {}),
        ("v2_uneven", 2, {"UNEVEN": 1}),
        ("v2_sleeps", 2, {"SLEEP": 1}),
    ],
)
def test_versions(user, apps, name, ranks, planted):
    program = apps.build("versions", "versions.c", compiler="mpicc.mpich")
    user.profile(*(mpirun("mpich", ranks) if ranks > 1 else ()), program, spec=RATE, env=planted)
    keep(user, apps, name)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with sandbox(User(tmp_path_factory.mktemp("cluster"))) as environment:
        yield environment


@pytest.mark.parametrize(
    ("name", "options", "command"),
    [
        ("idle_cores", ["-c2"], lambda apps: [apps.crowd, 1, 0.8]),
        ("busy_cores", ["-c2"], lambda apps: [apps.crowd, 2, 0.8]),
        ("memory_fits", ["--mem=200M"], lambda apps: [apps.crowd, 1, 0.1, 100]),
        ("memory", ["--mem=200M"], lambda apps: [apps.crowd, 1, 0.1, 185]),
        ("copies", ["-n2", "--mpi=none"], lambda a: [build(a, "mpich", "troubles.c"), "uneven", 0]),
        ("uneven_nodes", ["-N2"], lambda a: [build(a, "openmpi", "troubles.c"), "uneven", 0.8]),
        ("even_nodes", ["-N2"], lambda a: [build(a, "openmpi", "troubles.c"), "slow_node", 0]),
        ("slow_node", ["-N2"], lambda a: [build(a, "openmpi", "troubles.c"), "slow_node", 0.8]),
    ],
)
def test_under_slurm(tmp_path, slurm, apps, name, options, command):
    user = ClusterUser(tmp_path, slurm)
    user.srun(*options, f"--perflow={RATE}", *command(apps))
    keep(user, apps, name)


def test_waits_between_nodes(tmp_path, slurm, apps):
    user, program = ClusterUser(tmp_path, slurm), build(apps, "openmpi", "troubles.c")
    user.srun("-N2", f"--perflow={RATE},waits", program, "late", 1, "work", "MPI_Recv")
    keep(user, apps, "late_node")
