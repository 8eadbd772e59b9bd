import pytest

from harness.instrument import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For programs and runs that several tests look at."""
    return Lab(tmp_path_factory.mktemp("shared"))
