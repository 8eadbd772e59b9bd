"""A cluster of root's with several users, who are accounts that every Debian has."""

import csv
import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from harness.cluster import ClusterUser
from perflow.site.install import is_open_to_all


def pip(environment, *arguments):
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "-q", *arguments], cwd="/", check=True)


def lend_dependencies(environment):
    """Put in what PerFlow declares, from the tests' own environment: pip takes minutes over it."""
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    packages = Path(sysconfig.get_path("purelib"))
    wanted, seen = [Requirement("perflow")], set()
    while wanted:
        requirement = wanted.pop()
        found = metadata.distribution(requirement.name)
        extras = {extra for extra in ("", *requirement.extras) if (found.name, extra) not in seen}
        seen |= {(found.name, extra) for extra in extras}
        for other in map(Requirement, found.requires or ()):
            if any(not other.marker or other.marker.evaluate({"extra": e}) for e in extras):
                wanted.append(other)
        for file in found.files if "" in extras and found.name != "perflow" else ():
            source = packages / file
            if ".." not in file.parts and source.exists():
                copy = environment / source.relative_to(sys.prefix)
                copy.parent.mkdir(parents=True, exist_ok=True)
                try:
                    copy.hardlink_to(source)
                except OSError:
                    shutil.copy2(source, copy)


def stranger(public, name, environment=None):
    """A user who is not root, in a folder of their own."""
    if not is_open_to_all(Path(sys.executable).resolve()):
        pytest.skip("other users cannot run this Python")
    entry = pwd.getpwnam(name)
    user = ClusterUser(Path(tempfile.mkdtemp(dir=public)), environment)
    for path in (user.folder, user.folder / "tmp"):
        os.chown(path, entry.pw_uid, entry.pw_gid)
    user.environment["HOME"] = str(user.folder)
    user.identity = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
    return user


class Site:
    STAFF = "games"  # a user, and that user's group

    def __init__(self, public, installed, environment):
        self._public, self._installed, self._environment = public, installed, environment
        self.store = Path(tempfile.mkdtemp(dir=public))
        shutil.chown(self.store, group=self.STAFF)
        self.store.chmod(0o3777)
        self.root = self.user("root")

    def user(self, name):
        user = stranger(self._public, name, self._environment)
        user.store = self.store
        user.environment["PATH"] = f"{self._installed}/bin:/usr/bin:/bin"
        del user.environment["PERFLOW_STORE"]
        return user

    def share(self, program):
        return Path(shutil.copy(program, self._public))


def ask(user, query):
    """Through the command, and so with that user's own rights."""
    output = user.perflow("sql", query, "--format=csv").stdout
    return [tuple(row) for row in csv.reader(output.splitlines())][1:]
