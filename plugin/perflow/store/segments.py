"""Adding, replacing, amending and removing runs in the published tables."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from perflow.store import log, notes, pending
from perflow.store.changes import TableChange, commit, whole_runs_files
from perflow.store.paths import UserFolder
from perflow.store.schema import Row, from_rows, storable
from perflow.store.secrets import mask_table, masked_columns
from perflow.store.tablefile import amended, only_runs, read_table, run_ids_in_file, without_runs
from perflow.tables.catalog import TABLES
from perflow.tables.runs import ACCOUNTED_FACTS


def _added_later(row: Row) -> Row:
    """What a published run has that its node files cannot give again."""
    names = ["tag"]
    if row["job_state"]:
        names += [*ACCOUNTED_FACTS, "time_limit_s"]
        names += ["state"] if row["state"] not in (None, "COMPLETED", "FAILED") else []
    return {name: row[name] for name in names}


def _has_only(path: Path, run_ids: set[str]) -> bool:
    """Whether it has rows, and only of these runs. A run that failed midway has left some."""
    found = run_ids_in_file(path)
    return bool(found) and found <= run_ids


def publish(folder: UserFolder, *outputs: Path) -> list[str]:
    """Commit the tables in the folders `outputs`, in place of earlier versions of their runs."""
    paths = ((table, output / f"{table}.parquet") for table in TABLES for output in outputs)
    sources = {table: path for table, path in paths if path.exists()}
    if "runs" not in sources:
        return []
    runs = pa.concat_tables(read_table(sources["runs"], ["run_id", "parts"])).to_pylist()
    parts = {run["run_id"]: set(run["parts"]) for run in runs}

    def prepare(change: TableChange) -> None:
        earlier, orphans = change.find(parts)
        # The published version may have a node file that came after ours, or that has expired.
        stale = {run for run, row in earlier.items() if set(row["parts"]) - parts[run]}
        new = {run for run in parts.keys() - stale if not notes.is_deleted(folder, run)}
        replaced = {earlier[run]["file"].segment for run in new & earlier.keys()}
        for file in change.base.files:
            if file.segment in replaced | orphans:
                change.rewrite(file, lambda rows: without_runs(rows, new))
        amendments = notes.amendments(folder, new - earlier.keys())
        amendments |= {run: _added_later(row) for run, row in earlier.items()}
        segment = os.urandom(8).hex()
        for table, path in sources.items():
            if table != "runs" and not masked_columns(TABLES[table]) and _has_only(path, new):
                change.copy(segment, table, path)
                continue
            # An older node file, or a colleague's export, may have credentials.
            batches = (mask_table(only_runs(batch, new)) for batch in read_table(path))
            if table == "runs":
                batches = (amended(batch, amendments) for batch in batches)
            change.write(segment, table, batches)

    commit(folder, prepare)
    for run_id, names in parts.items():
        pending.unmark(folder, run_id, names)
    return list(parts)


def replace_findings(
    folder: UserFolder,
    parts: Mapping[str, list[str]],
    decided: list[tuple[str, str]],
    findings: pa.Table,
) -> None:
    """`findings` take the place of the stored ones of each run and kind in `decided`.

    `parts` has the node files of each run that was judged. One that has gained another since then
    has newer findings already.
    """

    def prepare(change: TableChange) -> None:
        by_segment = defaultdict(set)
        for run_id, row in change.find(parts)[0].items():
            if row["parts"] == parts[run_id]:
                by_segment[row["file"].segment].add(run_id)
        judged = set().union(*by_segment.values())
        stale = {(run_id, kind) for run_id, kind in decided if run_id in judged}

        def without_stale(rows: pa.Table) -> pa.Table:
            own = zip(rows["run_id"].to_pylist(), rows["kind"].to_pylist(), strict=True)
            return rows.filter(pa.array([key not in stale for key in own], pa.bool_()))

        for file in change.base.files:
            if file.table == "findings" and file.segment in by_segment:
                change.rewrite(file, without_stale)
        for segment, run_ids in by_segment.items():
            change.write(segment, "findings", [only_runs(findings, run_ids)])

    commit(folder, prepare)


def amend(folder: UserFolder, amendments: Mapping[str, Row]) -> None:
    """Set some columns of `runs`, by run id."""

    def prepare(change: TableChange) -> None:
        for file in {row["file"] for row in change.find(amendments)[0].values()}:
            change.rewrite(file, lambda runs: amended(runs, amendments))

    if not amendments:
        return
    notes.save(folder.prepare(), amendments)
    commit(folder, prepare)
    for run_id in amendments:
        if notes.is_deleted(folder, run_id):  # meanwhile
            notes.remove(folder, run_id)


def set_tag(folder: UserFolder, run_ids: list[str], tag: str | None) -> None:
    amend(folder, {run_id: {"tag": storable(tag)} for run_id in run_ids})


def read_runs(folder: UserFolder, columns: list[str]) -> pa.Table:
    """Some columns of all the folder's runs."""
    while True:
        snapshot = log.read(folder)
        files = list(whole_runs_files(folder, snapshot.files))
        batches = [b for file in files for b in read_table(folder.tables / file.name, columns)]
        # `perflow delete` changes the files that it has replaced, which then look damaged.
        is_complete = len(files) == sum(file.table == "runs" for file in snapshot.files)
        if is_complete or log.read(folder).version == snapshot.version:
            return pa.concat_tables([from_rows(TABLES["runs"], []).select(columns), *batches])


def remove(folder: UserFolder, run_ids: set[str]) -> None:
    """It always commits, so that whoever is publishing one of these runs has to look again."""

    def prepare(change: TableChange) -> None:
        found, orphans = change.find(run_ids)
        touched = {row["file"].segment for row in found.values()} | orphans
        for file in change.base.files:
            if file.segment in touched:
                change.rewrite(file, lambda rows: without_runs(rows, run_ids))

    if run_ids:
        commit(folder, prepare, even_if_empty=True)
    for run_id in run_ids:
        notes.remove(folder, run_id)
