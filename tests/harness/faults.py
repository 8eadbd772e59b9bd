"""File systems that fail, mounted for the length of a block. They need root."""

import ctypes
import os
import subprocess
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest


@contextmanager
def tmpfs(path, options):
    path.mkdir(exist_ok=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", path]).returncode:
        pytest.skip("this machine allows no mount")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def hung(path):
    """A FUSE mount whose server never answers, as when a file server has gone."""
    path.mkdir(exist_ok=True)
    try:
        device = os.open("/dev/fuse", os.O_RDWR)
    except OSError:
        pytest.skip("this machine gives no FUSE")
    libc = ctypes.CDLL(None)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    if libc.mount(b"hung", bytes(path), b"fuse", ctypes.c_ulong(0), options.encode()):
        os.close(device)
        pytest.skip("this machine allows no FUSE mount")
    try:
        yield path
    finally:
        os.close(device)  # all who wait get an error
        assert libc.umount2(bytes(path), 2) == 0


def _memory_cgroup():
    for root, limit in (("memory", "memory.limit_in_bytes"), ("", "memory.max")):
        folder = Path("/sys/fs/cgroup", root, f"perflow-test-{os.getpid()}")
        if os.access(folder.parent, os.W_OK) and (folder.parent / "cgroup.procs").exists():
            folder.mkdir()
            if (folder / limit).exists():
                return folder, folder / limit
            folder.rmdir()
    return pytest.skip("this machine gives no memory cgroup")


@contextmanager
def memory_limit(limit_bytes):
    """Yields the shell command with which a process comes under it."""
    if len(Path("/proc/swaps").read_text().splitlines()) > 1:
        pytest.skip("with swap, nothing is killed")
    folder, limit = _memory_cgroup()
    try:
        limit.write_text(str(limit_bytes))
        yield f"echo 0 >{folder}/cgroup.procs"
    finally:
        folder.rmdir()


@contextmanager
def step_cgroup():
    """Yields the folder of a memory cgroup that is named as a Slurm step's is."""
    job, limit = _memory_cgroup()
    folders = [job, job / "step_0", job / "step_0/user"]
    try:
        for parent, folder in pairwise(folders):
            if limit.name == "memory.max":
                (parent / "cgroup.subtree_control").write_text("+memory")
            folder.mkdir()
        yield folders[-1]
    finally:
        for folder in filter(Path.exists, reversed(folders)):
            folder.rmdir()
