import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.apps import ROOT, need
from harness.cluster import ClusterUser, sandbox
from harness.site import Site, lend_dependencies, pip
from harness.user import User
from perflow.site.install import is_open_to_all


@pytest.fixture(scope="session")
def cluster_environment(tmp_path_factory):
    with sandbox(User(tmp_path_factory.mktemp("cluster"))) as environment:
        yield environment


@pytest.fixture
def cluster(tmp_path, cluster_environment):
    user = ClusterUser(tmp_path, cluster_environment)
    yield user
    user.leave_idle()


@pytest.fixture
def auto(cluster):
    with cluster.site_settings(mode="auto", min_seconds=0):
        yield cluster


@pytest.fixture(scope="session")
def public():
    """A folder that other users can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def repository(public):
    """The checkout's files as they are now, committed, and nothing that git ignores."""
    listing = [need("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    folder = public / "repository"
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def from_git(public, repository):
    """By way of a wheel, as `pip install git+…` goes too."""
    lend_dependencies(public / "git")
    pip(public / "git", "wheel", "--no-deps", "-w", public, f"git+file://{repository}")
    pip(public / "git", "install", *public.glob("perflow-*.whl"))
    return public / "git"


@pytest.fixture(scope="session")
def installed(request):
    """An installation that every user can run."""
    if is_open_to_all(Path(sys.prefix)) and is_open_to_all(ROOT):
        return Path(sys.prefix)
    return request.getfixturevalue("from_git")


@pytest.fixture(scope="session")
def site_environment(public, installed):
    if os.geteuid() != 0:
        pytest.skip("several users need root")
    with sandbox(User(public), installed / "bin/perflow") as environment:
        yield environment


@pytest.fixture
def site(public, installed, site_environment):
    site = Site(public, installed, site_environment)
    with site.root.site_settings(store=site.store, staff_group=Site.STAFF):
        yield site
        site.root.leave_idle()
