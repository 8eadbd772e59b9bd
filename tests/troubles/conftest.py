import time

import pytest

from harness.troubles import NAMES, KeptRuns


@pytest.fixture(scope="session")
def kept(tmp_path_factory):
    """All the troubles, published. No test changes it."""
    return KeptRuns(tmp_path_factory.mktemp("troubles")).publish(*NAMES)


@pytest.fixture
def empty(tmp_path):
    return KeptRuns(tmp_path / "store")


@pytest.fixture(autouse=True)
def _in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
