"""One change to a user's published tables, and its commit.

Files never change. A commit writes new ones and drops the old from the log, so the files that the
log lists are exactly the data, with no version column to filter on.
"""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from perflow.store import integrity, log, pending, recovery
from perflow.store.log import LogVersion, TableFile
from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import Row
from perflow.store.secrets import mask_table
from perflow.store.tablefile import TableWriter, later_columns, read_rows_of, read_table
from perflow.tables.catalog import TABLES
from perflow.tables.runs import ACCOUNTED_FACTS

logger = logging.getLogger(__name__)


def masked(file: TableFile, batches: Iterable[pa.Table]) -> Iterable[pa.Table]:
    """The rows of a file, with the credentials masked that an older one may have."""
    return map(mask_table, batches) if file.crc32 is None else batches


def _new_name(segment: str, table: str) -> str:
    return f"{segment}/{table}.{os.urandom(4).hex()}.parquet"


@dataclass
class TableChange:
    folder: UserFolder
    base: LogVersion
    added: list[TableFile] = field(default_factory=list)
    removed: list[TableFile] = field(default_factory=list)
    damaged: list[TableFile] = field(default_factory=list)  # of those removed

    def write(
        self, segment: str, table: str, batches: Iterable[pa.Table], origins: Iterable[Path] = ()
    ) -> None:
        """`origins` are the stored files that the rows come from, whose columns are all kept."""
        later = later_columns(table, origins)
        name = _new_name(segment, table)
        with TableWriter(self.folder.tables / name, TABLES.get(table, {}), later=later) as writer:
            for batch in batches:
                writer.add(batch)
        if (self.folder.tables / name).exists():
            self.added.append(log.describe(self.folder, name))

    def copy(self, segment: str, table: str, source: Path) -> None:
        """For a file that a TableWriter has just made, with the table's columns and some rows."""
        name = _new_name(segment, table)
        with open(source, "rb") as rows, whole_file(self.folder.tables / name) as file:
            shutil.copyfileobj(rows, file)
        self.added.append(log.describe(self.folder, name))

    def rewrite(self, file: TableFile, edit: Callable[[pa.Table], pa.Table]) -> None:
        """Of a damaged file, what is still sound is kept."""
        self.removed.append(file)
        condition = integrity.examine(self.folder, file, whole=True)
        if not condition.is_whole:
            self.damaged.append(file)
        if condition.is_whole or condition.sound_groups:
            groups = None if condition.is_whole else list(condition.sound_groups)
            path = self.folder.tables / file.name
            batches = masked(file, read_table(path, groups=groups))
            self.write(file.segment, file.table, map(edit, batches), [path])

    def find(self, run_ids: Iterable[str]) -> tuple[dict[str, Row], set[str]]:
        """The runs' rows, each with its `file`; and the segments whose `runs` is damaged."""
        wanted = list(run_ids)
        columns = ["run_id", "parts", "tag", "state", "time_limit_s", *ACCOUNTED_FACTS]
        found = {}
        unknown = {file.segment for file in self.base.files}
        for file in whole_runs_files(self.folder, self.base.files):
            unknown.discard(file.segment)
            for row in read_rows_of(self.folder.tables / file.name, wanted, columns):
                found[row["run_id"]] = row | {"file": file}
        return found, unknown

    def abandon(self) -> None:
        for file in self.added:
            (self.folder.tables / file.name).unlink(missing_ok=True)
            with suppress(OSError):
                (self.folder.tables / file.segment).rmdir()


def whole_runs_files(folder: UserFolder, files: Iterable[TableFile]) -> Iterator[TableFile]:
    return (f for f in files if f.table == "runs" and integrity.examine(folder, f).is_whole)


def queue_runs_of(folder: UserFolder, base: LogVersion, damaged: Iterable[TableFile]) -> None:
    """Have the runs processed again that may have had rows in these files."""
    for segment in {file.segment for file in damaged}:
        own = (file for file in base.files if file.segment == segment)
        if not (file := next(whole_runs_files(folder, own), None)):
            pending.mark_all_again(folder)
            return
        for batch in read_table(folder.tables / file.name, ["run_id"]):
            for run_id in batch["run_id"].to_pylist():
                pending.mark_again(folder, str(run_id))


def _commit_after_others(change: TableChange) -> bool:
    """For a change that alters no row. It may take minutes, so losing a race must not undo it."""
    while not (base := log.read(change.folder)).damaged and set(change.removed) <= set(base.files):
        if log.commit(change.folder, base, change.added, change.removed):
            return True
    return False


def restore(change: TableChange) -> None:
    """For a log that is lost or out of date: replace its files by all the runs that are on disk."""
    change.removed += change.base.files
    segment = os.urandom(8).hex()
    for table, paths, batches in recovery.tables_on_disk(change.folder):
        change.write(segment, table, map(mask_table, batches), paths)


def commit(
    folder: UserFolder,
    prepare: Callable[[TableChange], None],
    *,
    only_moves: bool = False,
    even_if_empty: bool = False,
) -> bool:
    """False if there was nothing to change. A lost log is restored first."""
    while True:
        change = TableChange(folder.prepare(), log.read(folder))
        is_restoring = change.base.damaged
        if not is_restoring:
            log.begin(folder)
        try:
            (restore if is_restoring else prepare)(change)
        except FileNotFoundError:  # `perflow delete` does not leave replaced files for a day
            change.abandon()
            if log.read(folder).version == change.base.version:
                raise
            continue
        if not (change.added or change.removed or even_if_empty or is_restoring):
            return False
        queue_runs_of(folder, change.base, change.damaged)  # since the commit hides the damage
        if log.commit(folder, change.base, change.added, change.removed):
            for file in change.damaged:
                logger.warning(
                    "%s was damaged. The runs that still have their samples are processed again.",
                    folder.tables / file.name,
                )
            if not is_restoring:
                return True
        elif (
            only_moves
            and not is_restoring
            and not change.base.is_expired
            and _commit_after_others(change)
        ):
            return True
        else:
            change.abandon()
