"""Finding a test's own observer, and running without root's wider rights."""

import os
from pathlib import Path

from harness.apps import need


def observers_of(folder):
    """The pids of the observers whose step is in that folder, which the test has made."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        if words[0].endswith(b"/perflow-observer") and words[1].startswith(
            os.fsencode(f"{folder}/")
        ):
            found.append(int(process.name))
    return found


def without_privilege(user):
    """Root may sample the kernel and read any process. This leaves it an ordinary user's rights."""
    if os.geteuid() == 0:
        dropped = "-perfmon,-sys_admin,-sys_ptrace,-ipc_lock,-checkpoint_restore"
        user.prefix = need("setpriv"), f"--bounding-set={dropped}", f"--inh-caps={dropped}"
    return user


def kernel_setting(name):
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else 0
