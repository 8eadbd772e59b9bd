import pytest

from harness.cluster import ClusterUser, sandbox
from harness.gpus import Cards
from harness.user import User


@pytest.fixture(scope="session")
def built_cards(tmp_path_factory):
    return Cards(tmp_path_factory.mktemp("cards"))


@pytest.fixture
def cards(built_cards):
    built_cards.reset()
    return built_cards


@pytest.fixture
def user(user, cards):
    user.environment |= {"LD_LIBRARY_PATH": str(cards.folder), "CUDA_VISIBLE_DEVICES": "0"}
    return user


@pytest.fixture(scope="module")
def cluster_environment(tmp_path_factory, built_cards):
    admin = User(tmp_path_factory.mktemp("cluster"))
    admin.environment["LD_LIBRARY_PATH"] = str(built_cards.folder)
    with sandbox(admin, "perflow", "--gpus=4") as environment:
        yield {name: value for name, value in environment.items() if name != "LD_LIBRARY_PATH"}


@pytest.fixture
def cluster(tmp_path, cluster_environment, cards):
    user = ClusterUser(tmp_path, cluster_environment)
    yield user
    user.leave_idle()
