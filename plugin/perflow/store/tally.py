"""Counts each node's steps by outcome. The plugin appends a letter for each to the spool.

A node's timer copies the counts to the store as the user `nobody`, for `perflow site status`.
"""

import json
import os
import pwd
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import quote

from perflow.config import site_config
from perflow.errors import PerFlowError, explain
from perflow.store.paths import Store, UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION

REPORTER = "nobody"
KEPT_DAYS = 90
# By the letters of spank/plugin.h.
OUTCOMES = {
    "p": "profiled on request",
    "a": "profiled automatically",
    "b": "shorter than min_seconds",
    "n": "not asked for",
    "o": "opted out",
    "r": "outside the rollout",
    "c": "no room in the spool",
    "f": "failed to start",
}
# In a user's spool, the folder of the steps that can never be delivered.
ASIDE = "aside"
_PREFIX = "tally.1."
_DAY_S = 24 * 3600


@dataclass(frozen=True)
class NodeTally:
    host: str
    counted_at: float
    days: dict[str, dict[str, int]]  # by days since 1970, and by letter
    waiting_steps: int | None  # running or undelivered, in its spool

    def since(self, days: int) -> Counter[str]:
        first = time.time() // _DAY_S - days + 1
        return sum((Counter(n) for day, n in self.days.items() if int(day) >= first), Counter())


def _files(spool: Path) -> dict[int, Path]:
    names = ((path.name.removeprefix(_PREFIX), path) for path in spool.glob(f"{_PREFIX}*"))
    return {int(day): path for day, path in names if day.isdecimal()}


def count_waiting(spool: Path) -> int | None:
    """By names alone. None if the caller may not list every user's folder."""
    with suppress(OSError):
        return sum(len(set(os.listdir(path)) - {ASIDE}) for path in spool.glob("[0-9]*"))
    return None


def read_own(spool: Path, waiting_steps: int | None) -> NodeTally:
    days = {
        str(day): dict(Counter(path.read_text("latin-1"))) for day, path in _files(spool).items()
    }
    return NodeTally(os.uname().nodename, time.time(), days, waiting_steps)


def remove_old(spool: Path) -> None:
    for day, path in _files(spool).items():
        if day < time.time() // _DAY_S - KEPT_DAYS:
            path.unlink(missing_ok=True)


def publish(folder: UserFolder, tally: NodeTally) -> None:
    with whole_file(folder.prepare().tallies / f"{quote(tally.host, safe='')}.json") as file:
        file.write(json.dumps({"format": FORMAT_VERSION} | asdict(tally)).encode())


def read_published(store: Store) -> list[NodeTally]:
    folder = UserFolder(store.root / REPORTER)
    try:
        if folder.owner() != pwd.getpwnam(REPORTER).pw_uid:
            return []
        paths = sorted(folder.tallies.glob("*.json"))
    except (OSError, KeyError):
        return []
    tallies = []
    for path in paths:
        with suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads(path.read_bytes())
            if saved.pop("format") == FORMAT_VERSION:
                tallies.append(NodeTally(**saved))
    return tallies


if __name__ == "__main__":
    try:
        _waiting = int(sys.argv[1]) if sys.argv[1].isdecimal() else None
        publish(
            Store(Path(site_config()["store"])).own,
            read_own(Path(site_config()["spool"]), _waiting),
        )
    except (OSError, PerFlowError) as error:
        _reason = explain(error) if isinstance(error, OSError) else error
        sys.exit(f"perflow: this node's counts are not in the store: {_reason}")
