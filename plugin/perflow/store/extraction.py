"""Writes a user's extract again when their tables have changed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from perflow.store import extract, integrity, log
from perflow.store.changes import masked
from perflow.store.extract import Extract
from perflow.store.log import LogVersion, TableFile
from perflow.store.paths import UserFolder, remove_if_abandoned, whole_file
from perflow.store.tablefile import TableWriter, only_runs, read_table, run_ids_in


class _DamageError(Exception):
    """Then there is no extract, so that every query goes on naming the damaged file."""


def _rows(folder: UserFolder, file: TableFile, columns: list[str]) -> Iterator[pa.Table]:
    if not integrity.examine(folder, file).is_whole:
        raise _DamageError
    yield from masked(file, read_table(folder.tables / file.name, columns))


def _recent_runs(folder: UserFolder, base: LogVersion) -> dict[str, set[str]]:
    """By segment."""
    since = datetime.now(UTC) - timedelta(days=extract.DAYS)
    is_recent = (pc.field("started_at") >= since) | (pc.field("stored_at") >= since)
    found: dict[str, set[str]] = {file.segment: set() for file in base.files}
    for file in (file for file in base.files if file.table == "runs"):
        for runs in _rows(folder, file, ["run_id", "started_at", "stored_at"]):
            found[file.segment] |= run_ids_in(runs.filter(is_recent))
    return found


def _wanted_rows(
    folder: UserFolder, base: LogVersion, table: str, recent: dict[str, set[str]]
) -> Iterator[pa.Table]:
    columns = list(extract.COLUMNS[table])
    for file in (file for file in base.files if file.table == table):
        if table not in extract.RECENT_TABLES:
            yield from _rows(folder, file, columns)
        elif run_ids := recent[file.segment]:
            yield from (only_runs(rows, run_ids) for rows in _rows(folder, file, columns))


def _copy(new: Extract, base: LogVersion, table: str, recent: dict[str, set[str]]) -> int | None:
    """Returns the copy's checksum, if it has rows.

    An earlier copy is replaced and never removed, since a query may be about to open it.
    """
    path, columns, count = Path(new.path(table)), extract.COLUMNS[table], 0
    own = path.with_name(f".{os.urandom(8).hex()}.partial")  # so that the checksum is of our rows
    with TableWriter(own, columns, even_if_empty=path.exists()) as writer:
        for rows in _wanted_rows(new.folder, base, table, recent):
            writer.add(rows)
            count += len(rows)
    if not own.exists():
        return None
    with open(own, "rb") as written:
        crc32 = log.crc32_from(written, 0)
    own.replace(path)
    return crc32 if count else None


def _write(folder: UserFolder, base: LogVersion) -> None:
    new = Extract(folder, base.version, None, sum(file.bytes for file in base.files))
    try:
        if base.damaged:
            raise _DamageError
        recent = _recent_runs(folder, base)
        sums = {table: _copy(new, base, table, recent) for table in extract.COLUMNS}
        new = replace(new, crc32={table: crc for table, crc in sums.items() if crc is not None})
    except (_DamageError, FileNotFoundError):  # `perflow delete` changes replaced files at once
        for path in folder.extract.glob("*.parquet"):
            path.unlink(missing_ok=True)
    with whole_file(folder.extract / "index.json") as file:
        file.write(new.index())
    for path in folder.extract.glob(".*.partial"):
        with suppress(FileNotFoundError):
            remove_if_abandoned(path)


def refresh(folder: UserFolder) -> None:
    """After it, the extract has no row of a run that the tables have lost."""
    if not extract.is_wanted(folder):
        shutil.rmtree(folder.extract, ignore_errors=True)
    elif extract.is_due(folder):
        _write(folder, base := log.read(folder))
        # Our files may have replaced those of a later commit.
        while (newest := log.read(folder)).version != base.version:
            _write(folder, base := newest)
