"""Changes to the published tables: adding, replacing, tagging and merging runs.

Files never change. A commit writes new ones and drops the old from the log, so the files that the
log lists are exactly the data, with no version column to filter on.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from perflow.store import log, pending
from perflow.store.log import Snapshot, TableFile
from perflow.store.paths import UserFolder
from perflow.store.schema import TABLES, Row, storable
from perflow.store.tablefile import TableWriter, read_table

# Segments of about one size are merged when there are this many, and a size is a power of it.
_FAN_IN = 4
_SMALLEST_SIZE = 256 * 1024


@dataclass
class _Change:
    folder: UserFolder
    base: Snapshot
    added: list[TableFile] = field(default_factory=list)
    removed: list[TableFile] = field(default_factory=list)

    def write(self, segment: str, table: str, batches: Iterable[pa.Table]) -> None:
        name = f"{segment}/{table}.{os.urandom(4).hex()}.parquet"
        with TableWriter(self.folder.tables / name, TABLES[table]) as writer:
            for batch in batches:
                writer.add(batch)
        if (self.folder.tables / name).exists():
            self.added.append(log.describe(self.folder, name))

    def rewrite(self, file: TableFile, edit: Callable[[pa.Table], pa.Table]) -> None:
        self.removed.append(file)
        if log.is_intact(self.folder, file):
            batches = read_table(self.folder.tables / file.name)
            self.write(file.segment, file.table, map(edit, batches))

    def find(self, run_ids: Iterable[str]) -> tuple[dict[str, Row], set[str]]:
        """The runs' rows, each with its `file`; and the segments whose `runs` is damaged."""
        wanted = set(run_ids)
        found = {}
        unknown = {file.segment for file in self.base.files}
        for file in self.base.files:
            if file.table != "runs" or not log.is_intact(self.folder, file):
                continue
            unknown.discard(file.segment)
            for batch in read_table(self.folder.tables / file.name, ["run_id", "parts", "tag"]):
                for row in _only(batch, wanted).to_pylist():
                    found[row["run_id"]] = row | {"file": file}
        return found, unknown


def _commit(folder: UserFolder, prepare: Callable[[_Change], None]) -> bool:
    """False if there was nothing to change."""
    while True:
        change = _Change(folder.prepare(), log.read(folder))
        prepare(change)
        if not (change.added or change.removed):
            return False
        if change.base.damaged:  # this commit will hide the damage, so queue what it may have cost
            pending.mark_all_again(folder)
        if log.commit(folder, change.base, change.added, change.removed):
            return True
        for file in change.added:
            (folder.tables / file.name).unlink()
            with suppress(OSError):
                (folder.tables / file.segment).rmdir()


def _is_of(table: pa.Table, run_ids: Iterable[str]) -> Any:
    return pc.is_in(table["run_id"], pa.array(list(run_ids), pa.string()))


def _only(table: pa.Table, run_ids: Iterable[str]) -> pa.Table:
    return table.filter(_is_of(table, run_ids))


def _with_tags(runs: pa.Table, tags: Mapping[str, str | None]) -> pa.Table:
    rows = runs.select(["run_id", "tag"]).to_pylist()
    column = pa.array([tags.get(row["run_id"], row["tag"]) for row in rows], pa.string())
    return runs.set_column(runs.schema.get_field_index("tag"), "tag", column)


def publish(folder: UserFolder, summary: Path) -> list[str]:
    """Commit the tables in the folder `summary`, in place of earlier versions of their runs."""
    sources = {table: summary / f"{table}.parquet" for table in TABLES}
    sources = {table: path for table, path in sources.items() if path.exists()}
    if not sources:
        return []
    runs = pa.concat_tables(read_table(sources["runs"], ["run_id", "parts"])).to_pylist()
    parts = {run["run_id"]: set(run["parts"]) for run in runs}

    def prepare(change: _Change) -> None:
        earlier, orphans = change.find(parts)
        # The published version may have a node file that came after ours, or that has expired.
        stale = {run for run, row in earlier.items() if set(row["parts"]) - parts[run]}
        new = parts.keys() - stale
        replaced = {earlier[run]["file"].segment for run in new & earlier.keys()}
        for file in change.base.files:
            if file.segment in replaced | orphans:
                change.rewrite(file, lambda rows: rows.filter(pc.invert(_is_of(rows, new))))
        tags = {run: row["tag"] for run, row in earlier.items()}
        segment = os.urandom(8).hex()
        for table, path in sources.items():
            batches = (_only(batch, new) for batch in read_table(path))
            if table == "runs":
                batches = (_with_tags(batch, tags) for batch in batches)
            change.write(segment, table, batches)

    _commit(folder, prepare)
    for run_id, names in parts.items():
        pending.unmark(folder, run_id, names)
    return list(parts)


def set_tag(folder: UserFolder, run_ids: list[str], tag: str | None) -> None:
    tags = dict.fromkeys(run_ids, storable(tag))

    def prepare(change: _Change) -> None:
        for file in {row["file"] for row in change.find(run_ids)[0].values()}:
            change.rewrite(file, lambda runs: _with_tags(runs, tags))

    _commit(folder, prepare)


def remove(folder: UserFolder, run_ids: set[str]) -> None:
    def prepare(change: _Change) -> None:
        touched = {row["file"].segment for row in change.find(run_ids)[0].values()}
        for file in change.base.files:
            if file.segment in touched:
                change.rewrite(file, lambda rows: rows.filter(pc.invert(_is_of(rows, run_ids))))

    if run_ids:
        _commit(folder, prepare)


def _mergeable(folder: UserFolder, files: Iterable[TableFile], largest: float) -> list[TableFile]:
    segments = defaultdict(list)
    for file in files:
        segments[file.segment].append(file)
    by_size = defaultdict(list)
    for members in segments.values():
        size = sum(file.bytes for file in members)
        if size <= largest:
            by_size[int(math.log(max(1, size / _SMALLEST_SIZE), _FAN_IN))].append(members)
    for _, alike in sorted(by_size.items()):
        if len(alike) < _FAN_IN:
            continue
        # A damaged segment stays as it is, so that every query goes on naming it.
        whole = [each for each in alike if all(log.is_intact(folder, file) for file in each)]
        if len(whole) >= _FAN_IN:
            return [file for members in whole for file in members]
    return []


def compact(folder: UserFolder, largest: float = math.inf) -> None:
    """Merge segments of up to `largest` bytes, so that there are logarithmically many."""

    def prepare(change: _Change) -> None:
        change.removed = _mergeable(folder, change.base.files, largest)
        segment = os.urandom(8).hex()
        for table in dict.fromkeys(file.table for file in change.removed):
            paths = [folder.tables / file.name for file in change.removed if file.table == table]
            change.write(segment, table, (batch for path in paths for batch in read_table(path)))

    if _mergeable(folder, log.read(folder).files, largest):
        while _commit(folder, prepare):
            pass
        log.remove_replaced(folder)
