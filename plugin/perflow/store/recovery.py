"""Reads a user's runs from the table files alone, for when the log that lists them is lost.

Replaced files stay on disk for a day, and a writer that died leaves some that were never listed. So
each run's rows in a table are taken from the newest file of that table which has any.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from perflow.store import integrity, log, notes
from perflow.store.paths import UserFolder
from perflow.store.tablefile import amended, only_runs, read_table, run_ids_in

logger = logging.getLogger(__name__)


def _newest_first(folder: UserFolder) -> dict[str, list[Path]]:
    files = []
    for path in folder.tables.glob("*/*.parquet"):
        with suppress(FileNotFoundError):
            files.append((path.stat().st_mtime_ns, path))
    by_table = defaultdict(list)
    for _, path in sorted(files, reverse=True):
        by_table[path.name.partition(".")[0]].append(path)
    return by_table


def _batches(folder: UserFolder, path: Path) -> Iterator[pa.Table]:
    with suppress(FileNotFoundError):
        with log.open_own(folder, path) as raw:
            is_readable = integrity.readable_groups(raw)[1]
        if is_readable:
            yield from read_table(path)
        else:
            logger.warning("%s is damaged, so its rows are not restored.", path)


def _newest_rows(folder: UserFolder, paths: list[Path], wanted: set[str]) -> Iterator[pa.Table]:
    for path in paths:
        found: set[str] = set()
        for batch in _batches(folder, path):
            yield (rows := only_runs(batch, wanted))
            found |= run_ids_in(rows)
        wanted = wanted - found


def tables_on_disk(folder: UserFolder) -> Iterator[tuple[str, list[Path], Iterator[pa.Table]]]:
    """Each table's name, files and rows. That includes the tables of a later PerFlow."""
    paths = _newest_first(folder)
    listed = {r for path in paths["runs"] for b in _batches(folder, path) for r in run_ids_in(b)}
    run_ids = listed - notes.deleted_among(folder, listed)
    for table, own in paths.items():
        rows = _newest_rows(folder, own, run_ids)
        if table == "runs":
            rows = (amended(batch, notes.amendments(folder, run_ids_in(batch))) for batch in rows)
        yield table, own, rows
