import os

import pytest
from hypothesis import settings

from harness.apps import Apps
from harness.user import User

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """The tests must not meet the settings, or the cluster, of whoever runs them."""
    for name in [name for name in os.environ if name.startswith(("PERFLOW_", "SLURM_"))]:
        del os.environ[name]
    os.environ.update(
        PERFLOW_CONFIG=os.devnull,
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        OMPI_MCA_rmaps_base_oversubscribe="1",
        PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
        OMPI_MCA_btl_tcp_if_include="lo",
        OMPI_MCA_oob_tcp_if_include="lo",
        OMPI_MCA_mpi_yield_when_idle="1",
    )


@pytest.fixture(scope="session")
def apps(tmp_path_factory):
    return Apps(tmp_path_factory.mktemp("apps"))


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
