"""Changes to the published tables: adding, replacing, amending and removing runs.

Files never change. A commit writes new ones and drops the old from the log, so the files that the
log lists are exactly the data, with no version column to filter on.
"""

import os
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
from perflow.store.schema import ACCOUNTED_FACTS, TABLES, Row, from_rows, storable
from perflow.store.tablefile import TableWriter, read_rows_of, read_table


@dataclass
class Change:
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
        wanted = list(run_ids)
        columns = ["run_id", "parts", "tag", "state", "time_limit_s", *ACCOUNTED_FACTS]
        found = {}
        unknown = {file.segment for file in self.base.files}
        for file in self.base.files:
            if file.table != "runs" or not log.is_intact(self.folder, file):
                continue
            unknown.discard(file.segment)
            for row in read_rows_of(self.folder.tables / file.name, wanted, columns):
                found[row["run_id"]] = row | {"file": file}
        return found, unknown


def _commit_after_others(change: Change) -> bool:
    """For a change that alters no row. It may take minutes, so losing a race must not undo it."""
    while not (base := log.read(change.folder)).damaged and set(change.removed) <= set(base.files):
        if log.commit(change.folder, base, change.added, change.removed):
            return True
    return False


def commit(
    folder: UserFolder, prepare: Callable[[Change], None], *, only_moves: bool = False
) -> bool:
    """False if there was nothing to change."""
    while True:
        change = Change(folder.prepare(), log.read(folder))
        prepare(change)
        if not (change.added or change.removed):
            return False
        if change.base.damaged:  # this commit will hide the damage, so queue what it may have cost
            pending.mark_all_again(folder)
        if log.commit(folder, change.base, change.added, change.removed):
            return True
        if only_moves and not change.base.is_expired and _commit_after_others(change):
            return True
        for file in change.added:
            (folder.tables / file.name).unlink(missing_ok=True)
            with suppress(OSError):
                (folder.tables / file.segment).rmdir()


def _is_of(table: pa.Table, run_ids: Iterable[str]) -> Any:
    return pc.is_in(table["run_id"], pa.array(list(run_ids), pa.string()))


def _only(table: pa.Table, run_ids: Iterable[str]) -> pa.Table:
    return table.filter(_is_of(table, run_ids))


def _amended(runs: pa.Table, amendments: Mapping[str, Row]) -> pa.Table:
    for name in {name for row in amendments.values() for name in row}:
        field = runs.schema.field(name)
        values = {run_id: row[name] for run_id, row in amendments.items() if name in row}
        places = pc.index_in(runs["run_id"], pa.array(list(values), pa.string()))
        new = pa.array(list(values.values()), field.type).take(places)
        column = pc.if_else(places.is_valid(), new, runs[name])
        runs = runs.set_column(runs.schema.get_field_index(name), field, column)
    return runs


def _added_later(row: Row) -> Row:
    """What a published run has that its node files cannot give again."""
    names = ["tag"]
    if row["job_state"]:
        names += [*ACCOUNTED_FACTS, "time_limit_s"]
        names += ["state"] if row["state"] not in (None, "COMPLETED", "FAILED") else []
    return {name: row[name] for name in names}


def publish(folder: UserFolder, summary: Path) -> list[str]:
    """Commit the tables in the folder `summary`, in place of earlier versions of their runs."""
    sources = {table: summary / f"{table}.parquet" for table in TABLES}
    sources = {table: path for table, path in sources.items() if path.exists()}
    if "runs" not in sources:
        return []
    runs = pa.concat_tables(read_table(sources["runs"], ["run_id", "parts"])).to_pylist()
    parts = {run["run_id"]: set(run["parts"]) for run in runs}

    def prepare(change: Change) -> None:
        earlier, orphans = change.find(parts)
        # The published version may have a node file that came after ours, or that has expired.
        stale = {run for run, row in earlier.items() if set(row["parts"]) - parts[run]}
        new = parts.keys() - stale
        replaced = {earlier[run]["file"].segment for run in new & earlier.keys()}
        for file in change.base.files:
            if file.segment in replaced | orphans:
                change.rewrite(file, lambda rows: rows.filter(pc.invert(_is_of(rows, new))))
        amendments = {run: _added_later(row) for run, row in earlier.items()}
        segment = os.urandom(8).hex()
        for table, path in sources.items():
            batches = (_only(batch, new) for batch in read_table(path))
            if table == "runs":
                batches = (_amended(batch, amendments) for batch in batches)
            change.write(segment, table, batches)

    commit(folder, prepare)
    for run_id, names in parts.items():
        pending.unmark(folder, run_id, names)
    return list(parts)


def amend(folder: UserFolder, amendments: Mapping[str, Row]) -> None:
    """Set some columns of `runs`, by run id."""

    def prepare(change: Change) -> None:
        for file in {row["file"] for row in change.find(amendments)[0].values()}:
            change.rewrite(file, lambda runs: _amended(runs, amendments))

    if amendments:
        commit(folder, prepare)


def set_tag(folder: UserFolder, run_ids: list[str], tag: str | None) -> None:
    amend(folder, {run_id: {"tag": storable(tag)} for run_id in run_ids})


def read_runs(folder: UserFolder, columns: list[str]) -> pa.Table:
    """Some columns of all the folder's runs."""
    batches = [
        batch
        for file in log.read(folder).files
        if file.table == "runs" and log.is_intact(folder, file)
        for batch in read_table(folder.tables / file.name, columns)
    ]
    return pa.concat_tables(batches) if batches else from_rows(TABLES["runs"], []).select(columns)


def remove(folder: UserFolder, run_ids: set[str]) -> None:
    def prepare(change: Change) -> None:
        touched = {row["file"].segment for row in change.find(run_ids)[0].values()}
        for file in change.base.files:
            if file.segment in touched:
                change.rewrite(file, lambda rows: rows.filter(pc.invert(_is_of(rows, run_ids))))

    if run_ids:
        commit(folder, prepare)
