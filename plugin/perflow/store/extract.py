"""A user's extract: a copy of the little that the site's queries read, in one file for each table.

Opening files takes most of the time of a query over thousands of users, and more so the more
columns they have. An extract is in its user's folder, under the same permissions as the runs. It
stands for one version of the log, and a reader that finds another version reads the tables instead.
"""

import json
import os
import stat
import zlib
from contextlib import suppress
from dataclasses import dataclass

from perflow.store import log
from perflow.store.paths import UserFolder
from perflow.store.schema import FORMAT_VERSION
from perflow.tables.catalog import TABLES
from perflow.tables.columns import Columns

DAYS = 31
# Of these tables it has every run's rows, and of the rest those of the last DAYS days.
_OF_ALL_RUNS = {
    "runs": """run_id user_name kind cluster job_id step_id restart account app arguments tag state
        submitted_at started_at stored_at elapsed_s nodes nodes_reported ranks threads
        cpus_allocated only_launched launched_others automatic samples lost_samples lost_processes
        brief_processes omissions node_bytes""",
    "verdicts": "run_id parallel_efficiency",
    "findings": "run_id kind cost_s",
    "programs": "run_id bytes_read bytes_written",
    "gpus": "run_id host uuid model busy_fraction is_shared is_used",
    "hosts": "run_id observer_cpu_s",
}
_OF_RECENT_RUNS = {
    "functions": "run_id function module self_s",
    "modules": "run_id module build_id self_s",
    "processes": "run_id handler_s user_s system_s",
    "ranks": "run_id rank host",
    "rank_verdicts": "run_id rank useful_s",
}
COLUMNS: dict[str, Columns] = {
    table: {name: TABLES[table][name] for name in names.split()}
    for table, names in (_OF_ALL_RUNS | _OF_RECENT_RUNS).items()
}
RECENT_TABLES = _OF_RECENT_RUNS.keys()
# An extract that another release made may have other columns.
_LAYOUT = zlib.crc32(
    json.dumps([DAYS, [*RECENT_TABLES], [[*c] for c in COLUMNS.values()]]).encode()
)
_LONGEST_INDEX_BYTES = 1 << 16


@dataclass(frozen=True)
class Extract:
    folder: UserFolder
    log_version: int
    # By table, for those that have rows. None if the tables were too damaged to copy.
    crc32: dict[str, int] | None
    tables_bytes: int  # of all the user's table files

    def path(self, table: str) -> str:
        return f"{self.folder.extract}/{table}.parquet"

    def has_whole(self, table: str) -> bool:
        if self.crc32 is None:
            return False
        if table not in self.crc32:
            return True
        with suppress(OSError), log.open_own(self.folder, self.path(table)) as file:
            return log.crc32_from(file, 0) == self.crc32[table]
        return False

    def index(self) -> bytes:
        facts = {"log_version": self.log_version, "tables_bytes": self.tables_bytes}
        versions = {"format": FORMAT_VERSION, "layout": _LAYOUT}
        return json.dumps(versions | facts | {"crc32": self.crc32}).encode()


def current(folder: UserFolder) -> Extract | None:
    """If it stands for the runs as they are now, and the caller may read those."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        with log.open_own(folder, f"{folder.extract}/index.json") as file:
            index = json.loads(file.read(_LONGEST_INDEX_BYTES))
        found = index["format"], index["layout"], index["log_version"]
        is_current = found == (FORMAT_VERSION, _LAYOUT, log.newest_version(folder))
        if is_current and os.access(folder.tables, os.R_OK | os.X_OK):
            crc32 = None if index["crc32"] is None else dict(index["crc32"])
            return Extract(folder, index["log_version"], crc32, index["tables_bytes"] + 0)
    return None


def is_wanted(folder: UserFolder) -> bool:
    """Only a folder that staff can read needs one."""
    return folder.tables.exists() and bool(folder.path.stat().st_mode & stat.S_IRGRP)


def is_due(folder: UserFolder) -> bool:
    if not is_wanted(folder):
        return folder.extract.exists()
    found = current(folder)
    return not found or not all(map(found.has_whole, found.crc32 or ()))
