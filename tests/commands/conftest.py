import shutil

import pytest

from harness.apps import need
from harness.user import User


@pytest.fixture(scope="session")
def delivered(tmp_path_factory, apps):
    """Three runs that are not processed yet. The last has two unequal ranks of two threads."""
    user = User(tmp_path_factory.mktemp("delivered"))
    user.profile(apps.frames, "recursion", 4, spec="tag=Base Line")
    user.profile(apps.lives, "faults", spec="page-faults,task-clock")
    rank = f"exec {apps.mpi_split()} 0.$((3 + 6 * OMPI_COMM_WORLD_RANK)) 2"
    user.profile(need("mpirun.openmpi"), "--bind-to", "none", "-n", 2, "sh", "-c", rank)
    return user.store


@pytest.fixture(scope="session")
def published(tmp_path_factory, delivered):
    user = User(tmp_path_factory.mktemp("published"))
    shutil.copytree(delivered, user.store)
    assert user.value("select count(*) from runs") == 3
    return user.store


@pytest.fixture
def fresh(user, delivered):
    shutil.copytree(delivered, user.store)
    return user


@pytest.fixture
def reader(user, published):
    shutil.copytree(published, user.store)
    return user
