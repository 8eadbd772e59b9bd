"""Stores a run's tag, accounting and deletion, which its node files cannot give again.

The first two are also in the table of runs. These small files give them back when that is rebuilt.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION, Row
from perflow.tables.catalog import TABLES

# Each has a file of its own, since `perflow tag` and the workflow may write at the same time.
_KINDS = ("tag", "accounting")


def _path(folder: UserFolder, run_id: str, kind: str) -> Path:
    return folder.notes / f"{run_id}.{kind}.json"


def _write(path: Path, content: Row) -> None:
    with whole_file(path) as file:
        file.write(json.dumps({"format": FORMAT_VERSION} | content).encode())


def save(folder: UserFolder, amendments: Mapping[str, Row]) -> None:
    """Some columns of `runs`, by run id."""
    for run_id, row in amendments.items():
        if "tag" in row:
            _write(_path(folder, run_id, "tag"), {"columns": {"tag": row["tag"]}})
        if row.get("job_state"):
            columns = {name: value for name, value in row.items() if name != "tag"}
            _write(_path(folder, run_id, "accounting"), {"columns": columns})


def amendments(folder: UserFolder, run_ids: Iterable[str]) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for run_id in run_ids:
        for kind in _KINDS:
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                columns = json.loads(_path(folder, run_id, kind).read_bytes())["columns"]
                if columns.keys() <= TABLES["runs"].keys():
                    found[run_id] = found.get(run_id, {}) | columns
    return found


def remove(folder: UserFolder, run_id: str) -> None:
    for kind in _KINDS:
        _path(folder, run_id, kind).unlink(missing_ok=True)


def _tombstone(folder: UserFolder, run_id: str) -> Path:
    """Not even the run's id stays."""
    return _path(folder, hashlib.sha256(os.fsencode(run_id)).hexdigest()[:24], "deleted")


def mark_deleted(folder: UserFolder, run_id: str) -> None:
    """Keep a node's late file, or a command that is processing the run, from bringing it back."""
    _write(_tombstone(folder, run_id), {})


def unmark_deleted(folder: UserFolder, run_id: str) -> None:
    """For a run that its user imports again."""
    _tombstone(folder, run_id).unlink(missing_ok=True)


def is_deleted(folder: UserFolder, run_id: str) -> bool:
    return _tombstone(folder, run_id).exists()


def deleted_among(folder: UserFolder, run_ids: Iterable[str]) -> set[str]:
    """For many runs, which would take a `stat` each."""
    tombstones = set(folder.notes.glob("*.deleted.json"))
    return {run_id for run_id in run_ids if tombstones and _tombstone(folder, run_id) in tombstones}
