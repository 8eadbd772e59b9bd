import pytest

from harness.cluster import ClusterUser, sandbox
from harness.user import User


@pytest.fixture(scope="session")
def cluster_environment(tmp_path_factory):
    with sandbox(User(tmp_path_factory.mktemp("cluster"))) as environment:
        yield environment


@pytest.fixture
def cluster(tmp_path, cluster_environment):
    user = ClusterUser(tmp_path, cluster_environment)
    yield user
    user.execute("scancel", "--partition=main")
    assert "drain" not in user.execute("sinfo", "-h", "-o", "%T").stdout
