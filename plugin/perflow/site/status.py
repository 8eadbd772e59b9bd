"""`perflow site status`: how much of the site's work is profiled, and at what cost."""

import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perflow.analysis.query import Connection, execute, fetch
from perflow.config import is_stopped
from perflow.site.sweep import owned_folders
from perflow.store import pending, tally
from perflow.store.paths import Store, UserFolder, user_name
from perflow.store.site_views import SiteViews
from perflow.store.usage import read_usage

# A node's timer reports every ten minutes.
_SILENT_S = 3600


@dataclass(frozen=True)
class Runs:
    """Over the published runs of the period."""

    runs: int
    automatic: int
    users: int
    core_hours: float
    samples: int
    lost_samples: int
    lost_processes: int
    missing_nodes: int
    brief_processes: int
    handler_s: float
    observer_s: float
    cpu_s: float


@dataclass(frozen=True)
class Omission:
    reason: str
    runs: int


@dataclass(frozen=True)
class Waste:
    kind: str  # of finding
    user_name: str
    core_hours: float


@dataclass(frozen=True)
class UserStorage:
    user_name: str
    tables_bytes: int
    samples_bytes: int
    binaries_bytes: int
    waiting_runs: int
    oldest_waiting_s: float | None
    is_full: bool

    @property
    def bytes(self) -> int:
        return self.tables_bytes + self.samples_bytes + self.binaries_bytes


@dataclass(frozen=True)
class Status:
    mode: str
    is_stopped: bool
    days: int
    steps_days: int  # what `steps` covers, which nodes keep for tally.KEPT_DAYS at most
    nodes: int
    silent_nodes: list[str]
    steps: dict[str, int]  # by outcome, once for each node of a step
    steps_in_spools: int | None
    runs: Runs
    omissions: list[Omission]
    waste: list[Waste]
    storage: list[UserStorage]
    unreadable_users: int


@dataclass(frozen=True)
class _NodeBytes:
    user_name: str
    bytes: int


def _storage(
    folder: UserFolder, name: str, tables_bytes: int, node_bytes: int, *, is_full: bool
) -> UserStorage:
    markers = pending.markers(folder)
    waiting = [pending.node_path(folder, run, part) for _, run, part in markers]
    return UserStorage(
        user_name=name,
        tables_bytes=tables_bytes,
        samples_bytes=node_bytes + _size(waiting),
        binaries_bytes=_size([*folder.binaries.glob("*"), *folder.symbols.glob("*")]),
        waiting_runs=len({run for _, run, _ in markers}),
        oldest_waiting_s=time.time() - markers[0][0] if markers else None,
        is_full=is_full,
    )


def _size(paths: list[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(OSError):
            total += path.lstat().st_size
    return total


def _everyone_s_storage(
    views: SiteViews, connection: Connection, store: Store, cap: int
) -> tuple[list[UserStorage], int]:
    """With the number of users whose folders cannot be read."""
    uids = {UserFolder(path): uid for path, uid in owned_folders(store.root)}
    names = {folder: views.owners.get(folder) or user_name(uid) for folder, uid in uids.items()}
    usages = {folder: read_usage(folder) for folder in names}
    since = [{"user_name": names[each], "since": u.samples_from} for each, u in usages.items()]
    rows = fetch(connection, _NodeBytes, "node_bytes", users=json.dumps(since))
    node_bytes, storage = {row.user_name: row.bytes for row in rows}, []
    for folder, name in names.items():
        with suppress(PermissionError):
            sizes = views.tables_bytes(folder), node_bytes.get(name, 0)
            storage.append(_storage(folder, name, *sizes, is_full=0 < cap <= usages[folder].bytes))
    return storage, len(names) - len(storage)


def site_status(store: Store, config: dict[str, str], days: int) -> Status:
    views = SiteViews(store, days)
    connection = views.connect({"runs", "processes", "hosts", "findings"})
    execute(connection, "hold_runs")
    spool = Path(config["spool"])
    nodes = {node.host: node for node in tally.read_published(store)}
    if (own := tally.read_own(spool, tally.count_waiting(spool))).days:
        nodes[own.host] = own
    steps_days = min(days, tally.KEPT_DAYS)
    letters = sum((node.since(steps_days) for node in nodes.values()), Counter[str]())
    waiting = [node.waiting_steps for node in nodes.values() if node.waiting_steps is not None]
    cap = int(config["store_user_mb"]) << 20
    storage, unreadable = _everyone_s_storage(views, connection, store, cap)
    return Status(
        mode=config["mode"],
        is_stopped=is_stopped(config),
        days=days,
        steps_days=steps_days,
        nodes=len(nodes),
        silent_nodes=sorted(h for h, n in nodes.items() if n.counted_at < time.time() - _SILENT_S),
        steps={name: letters[letter] for letter, name in tally.OUTCOMES.items()},
        steps_in_spools=sum(waiting) if waiting else None,
        runs=fetch(connection, Runs, "site_runs", days=days)[0],
        omissions=fetch(connection, Omission, "site_omissions", days=days),
        waste=fetch(connection, Waste, "site_waste", days=days),
        storage=sorted((each for each in storage if each.bytes), key=lambda each: -each.bytes),
        unreadable_users=unreadable,
    )
