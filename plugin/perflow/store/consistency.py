"""Checks that a user's tables have every run whose files are in their folder, and are whole.

The usual way to find new runs is by their markers, and to find tables by the log. This is for when
one of those is lost. Each command asks whether the folder has changed since it was last checked,
which takes two `stat` calls.
"""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from perflow.store import integrity, log, notes, pending
from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION, Row

_VERIFY_EVERY_S = 7 * 24 * 3600
# A quick check looks for unpublished node files in this many runs, and in those that lack nodes.
_NEWEST_RUNS = 200


@dataclass(frozen=True)
class _Checked:
    """The folder as it was when it was last checked."""

    ctimes_ns: list[int] = field(default_factory=list)
    log_version: int = 0
    verified_at: float = 0


def _read(folder: UserFolder) -> _Checked:
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads(folder.checked.read_bytes())
        return _Checked(
            list(saved["ctimes_ns"]), saved["log_version"] + 0, saved["verified_at"] + 0
        )
    return _Checked()


def _save(folder: UserFolder, checked: _Checked) -> None:
    with whole_file(folder.checked) as file:
        file.write(json.dumps({"format": FORMAT_VERSION} | asdict(checked)).encode())


def _ctimes_ns(folder: UserFolder) -> list[int]:
    """A run's first node file moves the first, and any marker that comes or goes the second."""
    return [
        path.stat().st_ctime_ns if path.exists() else 0 for path in (folder.nodes, folder.pending)
    ]


def _log_is_behind(folder: UserFolder, snapshot: log.LogVersion, checked: _Checked) -> bool:
    if snapshot.version < checked.log_version:
        return True
    if folder.log_copy.exists():
        return False
    # Without a copy of the newest entry, only a file that no entry lists shows that it is lost.
    on_disk = {f"{path.parent.name}/{path.name}" for path in folder.tables.glob("*/*.parquet")}
    return bool(on_disk - log.listed_names(folder))


def _mark_unpublished(folder: UserFolder, runs: list[Row], *, thorough: bool) -> None:
    published = {run["run_id"]: set(run["parts"] or ()) for run in runs}
    may_grow = {run["run_id"] for run in runs if (run["nodes_reported"] or 0) < (run["nodes"] or 0)}
    may_grow |= {run["run_id"] for run in runs[-_NEWEST_RUNS:]}
    marked = {run_id for _, run_id, _ in pending.markers(folder)}
    for run_id in pending.run_ids_with_node_files(folder) - marked:
        if run_id in published and not thorough and run_id not in may_grow:
            continue
        if {path.stem for path in pending.node_paths(folder, run_id)} > published.get(
            run_id, set()
        ):
            if notes.is_deleted(folder, run_id):
                pending.remove_node_files(folder, run_id)
            elif not pending.is_rejected(folder, run_id):
                pending.mark_again(folder, run_id)


def reconcile(folder: UserFolder, *, thorough: bool = False) -> None:
    """Restore a lost log, and mark the runs whose node files are in no table."""
    if not os.access(folder.path, os.W_OK):
        return
    checked, ctimes_ns, snapshot = _read(folder), _ctimes_ns(folder), log.read(folder)
    is_sound = not (snapshot.damaged or snapshot.is_from_copy)
    is_unchanged = ctimes_ns == checked.ctimes_ns and snapshot.version >= checked.log_version
    if is_sound and is_unchanged and not thorough:
        return
    from perflow.store import changes, segments  # pyarrow takes as long to load as a command

    if not is_sound:
        changes.commit(folder, lambda _: None, even_if_empty=not snapshot.damaged)
    elif _log_is_behind(folder, snapshot, checked):
        changes.commit(folder, changes.restore)
    columns = ["run_id", "parts", "nodes", "nodes_reported", "tag", "stored_at"]
    runs = segments.read_runs(folder, columns).sort_by("stored_at").drop_columns("stored_at")
    rows = runs.to_pylist()
    if not checked.ctimes_ns:  # its tags may be in the table alone
        tags = {row["run_id"]: {"tag": row["tag"]} for row in rows if row["tag"]}
        notes.save(folder, tags | notes.amendments(folder, tags))
    _mark_unpublished(folder, rows, thorough=thorough)
    _save(folder, replace(checked, ctimes_ns=ctimes_ns, log_version=log.read(folder).version))


def queue_damaged_runs(folder: UserFolder) -> None:
    """Have the runs of damaged table files processed again. Once a week, all are read whole."""
    from perflow.store import changes

    checked, snapshot = _read(folder), log.read(folder)
    is_due = abs(time.time() - checked.verified_at) > _VERIFY_EVERY_S
    found = [(file, integrity.examine(folder, file, whole=is_due)) for file in snapshot.files]
    integrity.record(folder, found)
    changes.queue_runs_of(folder, snapshot, [file for file, state in found if not state.is_whole])
    if is_due and snapshot.files:
        _save(folder, replace(checked, verified_at=time.time()))
