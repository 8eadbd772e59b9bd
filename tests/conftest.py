import os
import shutil
import signal
from unittest import mock

import pytest
from hypothesis import settings

from harness.apps import Apps
from harness.user import User
from perflow.symbols import resolver

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """The tests must not meet the settings, or the cluster, of whoever runs them."""
    config.addinivalue_line("markers", "undisturbed: its program needs the CPUs that it is given")
    # A shell has its background jobs ignore it, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in [name for name in os.environ if name.startswith(("PERFLOW_", "SLURM_"))]:
        del os.environ[name]
    os.environ.update(
        PERFLOW_CONFIG=os.devnull,
        SLURM_CONF=os.devnull,  # without one, Slurm's commands ask DNS for a controller
        OPENBLAS_NUM_THREADS="1",  # or its threads spin in the tests and in their programs
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        OMPI_MCA_rmaps_base_oversubscribe="1",
        PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
        OMPI_MCA_pml="ob1",
        OMPI_MCA_btl_tcp_if_include="lo",
        OMPI_MCA_oob_tcp_if_include="lo",
        OMPI_MCA_mpi_yield_when_idle="1",
    )


def pytest_addoption(parser):
    parser.addoption("--soak-steps", type=int, default=27, help="how many steps the soak runs")
    parser.addoption("--script-samples", type=int, default=1, help="to take of each Python's churn")
    parser.addoption("--update-expected", action="store_true", help="rewrite the troubles' answers")
    parser.addoption("--fuzz-seconds", type=int, help="fuzz each parser this long, with a new seed")


@pytest.fixture(scope="session", autouse=True)
def _system_lines_read_once():
    """Each test has a new store, and libc's debug file would take most of its processing."""
    read, kept = resolver._line_tables, {}

    def line_tables(folder, key, source, base):
        if not source.is_relative_to("/usr/lib/debug"):
            return read(folder, key, source, base)
        if source not in kept:
            kept[source] = read(folder, key, source, base)
        return kept[source]

    with mock.patch.object(resolver, "_line_tables", line_tables):
        yield


@pytest.fixture(scope="session")
def apps(tmp_path_factory):
    return Apps(tmp_path_factory.mktemp("apps"))


@pytest.fixture
def tmp_path(tmp_path):
    """Each test's store has copies of its programs' libraries. Together, they would fill 20 GB."""
    yield tmp_path
    for binaries in tmp_path.glob("store/*/binaries"):
        shutil.rmtree(binaries, ignore_errors=True)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
