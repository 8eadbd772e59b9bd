import shutil

import pytest

from harness.apps import ROOT, compile_app, need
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


# The name of a program, a tag and an argument, none of which may become markup or a formula.
HOSTILE = "=<img src=x onerror=alert(1)><b>&amp;{{7}}%{x}"


@pytest.fixture(scope="session")
def ring_store(tmp_path_factory):
    """Two ranks in 200 functions that pass messages, in a folder whose name is a secret."""
    user = User(tmp_path_factory.mktemp("secret"))
    shutil.copy(ROOT / "benchmarks/wide.c", user.folder)
    program = user.folder / HOSTILE
    compile_app(user.folder / "wide.c", user.folder / "wide", compiler="mpicc.openmpi").rename(
        program
    )
    command = need("mpirun.openmpi"), "--bind-to", "none", "-n", 2, program, 25
    spec = f"task-clock,page-faults,waits,io,tag={HOSTILE}"
    user.profile(*command, "secret</script>", spec=spec, env={"OMP_PLACES": "secret"})
    assert user.value("select app from runs") == HOSTILE
    return user.store


@pytest.fixture
def ring(user, ring_store):
    shutil.copytree(ring_store, user.store)
    return user
