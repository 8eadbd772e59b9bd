"""Runs as root, from the site's timers. It opens no user's file: a process of that user's does."""

import logging
import os
import pwd
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from perflow.store.paths import user_name

logger = logging.getLogger(__name__)

_DELIVERY_S = 600
_WORKFLOW_S = 3600
_TO_DIE_S = 5


def run_as(user: str | int, arguments: list[str], timeout_s: float) -> bool:
    """Run Python with none of root's environment, and none of any job's."""
    kept = {key: os.environ[key] for key in ("PERFLOW_CONFIG", "SLURM_CONF") if key in os.environ}
    try:
        entry = pwd.getpwuid(user) if isinstance(user, int) else pwd.getpwnam(user)
        # Not in a `with`, which would wait for a process that a hung file system will not let die.
        child = subprocess.Popen(
            [sys.executable, "-I", "-m", *arguments],
            user=entry.pw_uid,
            group=entry.pw_gid,
            extra_groups=os.getgrouplist(entry.pw_name, entry.pw_gid),
            umask=0o027,
            cwd="/",
            env=kept | {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (KeyError, OSError) as error:
        logger.warning("nothing is done for user %s: %s", user, error)
        return False
    with suppress(subprocess.TimeoutExpired):
        return child.wait(timeout_s) == 0
    logger.warning("the work for user %s did not end in %g s. Is the store hung?", user, timeout_s)
    os.killpg(child.pid, 9)
    with suppress(subprocess.TimeoutExpired):
        child.wait(_TO_DIE_S)
    return False


def owned_folders(root: Path) -> Iterator[tuple[Path, int]]:
    """Each folder in it, with its owner. A link is none."""
    for path in sorted(root.glob("*")):
        with suppress(FileNotFoundError):
            if stat.S_ISDIR((status := path.lstat()).st_mode):
                yield path, status.st_uid


def deliver_for_everyone(spool: Path) -> int:
    """Run `perflow collect` as each user who has something in the spool. Counts failures."""
    return sum(
        not run_as(owner, ["perflow", "collect"], _DELIVERY_S)
        for folder, owner in owned_folders(spool)
        if folder.name == str(owner) and os.listdir(folder)
    )


def process_for_everyone(store: Path) -> int:
    """Run `perflow process` as each user who has a folder in the store. Counts failures."""
    return sum(
        not run_as(owner, ["perflow", "process"], _WORKFLOW_S)
        for folder, owner in owned_folders(store)
        if folder.name == user_name(owner)
    )
