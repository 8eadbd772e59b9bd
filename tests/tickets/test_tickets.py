"""Help-desk tickets: the planted cause is the first finding, and the healthy twin has none."""

import glob
import json
import os
import socketserver
import threading
import time
from pathlib import Path

import pytest

from harness.apps import need
from harness.interpreters import python
from harness.steal import timed, timing
from harness.user import needs_event, needs_two_cpus

APPS = Path(__file__).with_name("apps")
HERE = "../tickets/apps"
KILLED = ("timeout", 3.5)

pytestmark = [pytest.mark.undisturbed, needs_two_cpus, needs_event("task-clock")]

# A program and its argument; and the finding's kind, with words that its message must have.
TICKETS = {
    "calls sleep": ("sleep", "slept in await_licence"),
    "calls faults": ("page_faults", "Page faults in make_scratch"),
    "calls system": ("system", "System calls in draw_noise"),
    "calls fsync": ("fsync", "with fsync in write_log"),
    "calls files": ("small_files", "files in save_cells"),
    "threads lock": ("lock", "at a lock in update_table"),
    "threads deadlock": ("hang", "waited for a lock in transfer"),
    "threads uneven": ("uneven_workers", "of their work in render_tiles"),
    "threads spin": ("spinning", "busy loop in await_input"),
    "threads serial": ("serial_phase", "in read_mesh"),
    "team serial": ("serial_phase", "in assemble"),
    "team uneven": ("thread_imbalance", "for the busiest in the parallel region main._omp_fn.0"),
    "team critical": ("thread_imbalance", "for locks in the parallel region main._omp_fn.0"),
    "ranks uneven": ("imbalance", "longer in refine"),
    "ranks deadlock": ("hang", "ranks 0-1 waited in MPI_Recv, called from exchange_halo"),
    "ranks chatter": ("tiny_messages", "messages"),
    "analysis.py loop": ("interpreter", "interpreting score"),
    "analysis.py pool": ("uneven_workers", "2 workers of analysis.py did"),
    "analysis.py download": ("network", "the network in download"),
    "analysis.py scan": ("small_files", "files in scan"),
    "model.R loop": ("interpreter", "interpreting"),
    "model.R sleep": ("sleep", "slept in await_results"),
    "model.R pool": ("uneven_workers", "2 workers of model.R did"),
    "job.sh pipeline": ("slow_stage", "head | gzip | cksum waits for gzip"),
    "job.sh storm": ("process_storm", "that job.sh starts"),
    "job.sh phases": ("serial_phase", "in sha256sum"),
    "job.sh poll": ("hang", "it slept in sleep"),
}
# Without the runtime, there are no OpenMP regions and no count of processes.
FROM_OUTSIDE = {
    "team uneven": ("uneven_workers", "of their work in integrate"),
    "team critical": ("spinning", "busy loop in main._omp_fn.0"),
    **{name: TICKETS[name] for name in ("ranks deadlock", "job.sh storm", "job.sh pipeline")},
}


class SlowServer(socketserver.BaseRequestHandler):
    def handle(self):
        time.sleep(1.2 * int(self.request.recv(1)))
        self.request.sendall(b"!")


@pytest.fixture(scope="module")
def server_port():
    with socketserver.TCPServer(("127.0.0.1", 0), SlowServer) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_address[1]
        server.shutdown()


def command_of(apps, program):
    def built(*flags, **options):
        return apps.build(program, f"{HERE}/{program}.c", f"-I{APPS}/../../apps", *flags, **options)

    if program == "ranks":
        # Unbound, both may be put on one CPU for a while, which is a finding of its own.
        bound = need("mpirun.openmpi"), "--use-hwthread-cpus", "--bind-to", "hwthread", "-np", 2
        return *bound, built(compiler="mpicc.openmpi")
    if "." not in program:
        return (built(*["-fopenmp"] * (program == "team")),)
    runner = {".py": python, ".R": lambda: need("Rscript"), ".sh": lambda: "bash"}
    return runner[Path(program).suffix](), APPS / program


def assert_is_answered(user, kind, words):
    query = """select findings.kind, message from findings join runs using (run_id) where tag = ?
        order by cost_s desc, 1"""
    found, on_twin = (user.sql(query, tag) for tag in ("ticket", "twin"))
    with timing():
        assert [first for first, _ in found[:1]] == [kind], found
        assert words in found[0][1]
        assert on_twin == []


def run_both(user, apps, server_port, ticket, spec):
    program, argument = ticket.split()
    command = *command_of(apps, program), argument
    env = {"CROWD": apps.crowd, "SERVER_PORT": server_port}
    if (ticket, spec) == ("team critical", "nopreload"):  # a sleep there may be a barrier's
        env["OMP_WAIT_POLICY"] = "active"
    limit, code = (KILLED, 124) if TICKETS[ticket][0] == "hang" else ((), 0)
    user.profile(*limit, *command, spec=f"tag=ticket,{spec}", env=env, code=code)
    user.profile(*command, "healthy", spec=f"tag=twin,{spec}", env=env)
    (user.folder / "finished").unlink(missing_ok=True)


@pytest.mark.parametrize("ticket", TICKETS)
def test_a_ticket(user, apps, server_port, ticket):
    if ticket == "calls fsync" and not _syncs_slowly(user.folder):
        pytest.skip("this machine allows no wait for a disk")
    run_both(user, apps, server_port, ticket, "preload")
    assert_is_answered(user, *TICKETS[ticket])


@pytest.mark.parametrize("ticket", FROM_OUTSIDE)
def test_a_ticket_from_outside(user, apps, server_port, ticket):
    run_both(user, apps, server_port, ticket, "nopreload")
    assert_is_answered(user, *FROM_OUTSIDE[ticket])


def _syncs_slowly(folder):
    """Not on a file system in memory."""
    with open(folder / "probe", "wb", buffering=0) as file:
        began = time.monotonic()
        for _ in range(20):
            file.write(b"x")
            os.fsync(file.fileno())
        return time.monotonic() - began > 20 * 20e-6


def solver(apps, level):
    need("gfortran")
    (blas,) = glob.glob("/usr/lib/*/blas/libblas.so.3")  # the reference one
    flags = (
        level,
        "-g0",
        "-fno-inline",
        "-fno-omit-frame-pointer",
        blas,
        f"-Wl,-rpath,{os.path.dirname(blas)}",
    )
    return apps.build(f"solver{level}", f"{HERE}/solver.f90", *flags)


@pytest.mark.parametrize("language", ["c", "fortran"])
def test_a_build_without_optimization(user, apps, language):
    for tag, level in (("ticket", "-O0"), ("twin", "-O2")):
        flags = level, "-g0", "-fno-omit-frame-pointer", f"-I{APPS}/../../apps"
        if language == "c":
            command = (apps.build(f"stencil{level}", f"{HERE}/stencil.c", *flags),)
        else:
            command = solver(apps, level), "relax"
        user.profile(*command, spec=f"tag={tag}")
    function = "smooth" if language == "c" else "steps::relax"
    assert_is_answered(user, "unoptimized", f"without optimization, and {function}")


def test_the_reference_blas(user, apps):
    user.profile(solver(apps, "-O2"), "dgemm", spec="tag=ticket")
    user.profile(solver(apps, "-O2"), "matmul", spec="tag=twin")
    assert_is_answered(user, "slow_blas", "dgemm_ in libblas.so")


def test_a_burst_of_the_job_s_own_threads_is_not_blamed_on_others(user, apps):
    cpu = min(os.sched_getaffinity(0))
    user.profile("taskset", "-c", cpu, "sh", "-c", f"{apps.crowd} 3 0.3 1; sleep 3")
    with timing():
        (message,) = user.sql("select message from findings where kind != 'sleep'")
        assert message[0].startswith("3 busy threads")
        costs_s = [cost_s for (cost_s,) in user.sql("select cost_s from findings order by 1")]
        assert costs_s == pytest.approx([0.6, 3], abs=0.2)


def test_stripped_code_is_summed_under_its_named_caller(user, apps):
    library = apps.build(
        "libfftw3.so",
        f"{HERE}/stripped.c",
        "-DLIBRARY",
        "-shared",
        "-fPIC",
        "-s",
        f"-I{APPS}/../../apps",
    )
    user.profile(apps.build("filter", f"{HERE}/stripped.c", library, "-g0", f"-I{APPS}/../../apps"))
    (report,) = json.loads(user.perflow("report", "--format=json").stdout)["reports"]
    (code,) = (each for each in report["stripped"] if each["self_s"] > 0.05)
    assert (code["library"], code["callers"][0]["function"]) == ("FFTW", "fftw_execute")
    assert code["self_s"] == timed(0.6, rel=0.1)
    text = user.perflow("report").stdout
    assert "+0x" not in text
    assert "filter with -g" in text
    user.profile("sh", "-c", "head -c 20M /dev/urandom | gzip > /dev/null")
    text = user.perflow("report").stdout
    assert "with -g" not in text
    assert text.index("Programs") < text.index("the others wait for it") < text.index("Stripped")
