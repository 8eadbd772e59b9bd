"""Runs as root, from a node's timer. It reads no user's file: each user's collector does."""

import logging
import os
import pwd
import subprocess
import sys
from pathlib import Path

logger = logging.getLogger(__name__)

_SECONDS_PER_USER = 600


def deliver_for_everyone(spool: Path) -> int:
    """Run `perflow collect` as each user who has something in the spool. Counts failures."""
    failures = 0
    kept = {key: os.environ[key] for key in ("PERFLOW_CONFIG", "SLURM_CONF") if key in os.environ}
    for folder in sorted(spool.glob("[0-9]*")):
        status = folder.lstat()
        if folder.name != str(status.st_uid) or folder.is_symlink() or not os.listdir(folder):
            continue
        try:
            user = pwd.getpwuid(status.st_uid)
            subprocess.run(
                [sys.executable, "-I", "-m", "perflow", "collect"],
                user=user.pw_uid,
                group=user.pw_gid,
                extra_groups=os.getgrouplist(user.pw_name, user.pw_gid),
                umask=0o027,
                cwd="/",
                env=kept | {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"},
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                timeout=_SECONDS_PER_USER,
                check=True,
            )
        except (KeyError, OSError, subprocess.SubprocessError) as error:
            logger.warning("%s is not all delivered: %s", folder, error)
            failures += 1
    return failures
