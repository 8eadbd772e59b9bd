"""Removes runs from a user's folder at once, while other commands may be using it."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from perflow.store import extraction, integrity, log, notes, pending, reports, segments
from perflow.store.paths import UserFolder, remove_if_abandoned
from perflow.store.tablefile import TableWriter, later_columns, read_table, run_ids_in, without_runs
from perflow.tables.catalog import TABLES


def _rewrite_without(folder: UserFolder, path: Path, run_ids: set[str]) -> set[str]:
    """Returns the runs that are left in it."""
    with log.open_own(folder, path) as raw:
        is_readable = integrity.readable_groups(raw)[1]
    left: set[str] = set()
    if not is_readable:
        path.unlink()
        return left
    table = path.name.partition(".")[0]
    later = later_columns(table, [path])
    with TableWriter(path, TABLES.get(table, {}), later=later, even_if_empty=True) as writer:
        for batch in read_table(path):
            writer.add(rows := without_runs(batch, run_ids))
            left |= run_ids_in(rows)
    return left


def _purge(folder: UserFolder, path: Path, run_ids: set[str]) -> None:
    """A query may still be about to read a replaced file, so it stays, less those runs' rows."""
    if path.name.startswith(".") or path.suffix != ".parquet":
        remove_if_abandoned(path)
        return
    with suppress(pa.ArrowException, OSError):
        if not any(run_ids_in(batch) & run_ids for batch in read_table(path, ["run_id"])):
            return
    # Our version of the file may have put back what another deletion took out meanwhile.
    while run_ids:
        run_ids = notes.deleted_among(folder, _rewrite_without(folder, path, run_ids))


def delete_runs(folder: UserFolder, run_ids: set[str]) -> None:
    """Copies of binaries stay, since all of a user's runs share them."""
    runs = segments.read_runs(folder.prepare(), ["run_id", "app"])
    apps = runs.filter(pc.field("run_id").isin(list(run_ids)))["app"].drop_null().to_pylist()
    for run_id in run_ids:
        notes.mark_deleted(folder, run_id)
        pending.remove_node_files(folder, run_id)
    segments.remove(folder, run_ids)
    # Listed first: a file that is committed meanwhile has none of these runs.
    on_disk = list(folder.tables.glob("*/*"))
    live = {folder.tables / file.name for file in log.read(folder).files}
    for path in set(on_disk) - live:
        with suppress(FileNotFoundError):
            _purge(folder, path, run_ids)
    extraction.refresh(folder)
    reports.forget(folder, run_ids, set(map(str, apps)))
