"""Runs as root, from the site's timers. It opens no user's file: a process of that user's does."""

import logging
import os
import pwd
import random
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import IO

from perflow.config import is_stopped, site_config
from perflow.errors import PerFlowError
from perflow.store import tally
from perflow.store.paths import user_name

logger = logging.getLogger(__name__)

_DELIVERY_S = 600
_WORKFLOW_S = 3600
_PUBLISHING_S = 60
_AGAIN_S = 1800
_TO_DIE_S = 5


def run_as(
    user: str | int, arguments: list[str], timeout_s: float, output: IO[bytes] | None = None
) -> bool:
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
            stdout=output,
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
    """Deliver as each user who has something in the spool. Counts failures."""
    return sum(
        not run_as(owner, ["perflow.collect.leftovers"], _DELIVERY_S)
        for folder, owner in owned_folders(spool)
        if folder.name == str(owner) and os.listdir(folder)
    )


def publish_tally(config: dict[str, str]) -> bool:
    """False if the site's store cannot take it."""
    spool = Path(config["spool"])
    tally.remove_old(spool)
    arguments = [tally.__name__, str(tally.count_waiting(spool))]
    return not config["store"] or run_as(tally.REPORTER, arguments, _PUBLISHING_S)


def take_turns(
    users: list[int], work: Callable[[int], bool], at_once: int, again_s: float = _AGAIN_S
) -> int:
    """Works for each user, several at a time. Counts the users for whom that failed.

    The timer does not fire while this runs. So for as long as any user's first turn goes on, the
    others get more turns, as often as the timer would have given them.
    """
    with ThreadPoolExecutor(at_once) as pool:
        first = {user: pool.submit(work, user) for user in users}
        latest = dict(first)
        while wait(first.values(), again_s).not_done:
            latest |= {user: pool.submit(work, user) for user in users if latest[user].done()}
        pool.shutdown(cancel_futures=True)
    return sum(not turn.result() for turn in first.values())


def process_for_everyone(config: dict[str, str]) -> int:
    """Run `perflow process` as each user who has a folder in the store. Counts failures."""
    folders = owned_folders(Path(config["store"]))
    users = [owner for folder, owner in folders if folder.name == user_name(owner)]
    random.shuffle(users)  # so that the same ones are not always last
    on_slurm = ["--slurm"] if config["process_on"] == "slurm" else []

    def process(user: int) -> bool:
        return run_as(user, ["perflow", "process", *on_slurm], _WORKFLOW_S)

    return take_turns(users, process, int(config["process_users"]))


def _run_node_timer() -> None:
    """One user's trouble does not fail the unit. The journal has it, and the backlog counts it."""
    logging.basicConfig(format="perflow: %(message)s")
    try:
        config = site_config()
    except PerFlowError as error:
        sys.exit(f"perflow: {error}")
    if not is_stopped(config):
        deliver_for_everyone(Path(config["spool"]))
        sys.exit(0 if publish_tally(config) else 1)


if __name__ == "__main__":
    _run_node_timer()
