"""Tracks the runs whose node files are not in the tables yet.

A node file's arrival leaves a small marker, so finding new work costs nothing for old runs.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION

_REJECTED = "rejected.json"


def node_path(folder: UserFolder, run_id: str, part: str) -> Path:
    return folder.nodes / run_id / f"{part}.parquet"


def node_paths(folder: UserFolder, run_id: str) -> list[Path]:
    return sorted((folder.nodes / run_id).glob("*.parquet"))


def run_ids_with_node_files(folder: UserFolder) -> set[str]:
    with suppress(FileNotFoundError):
        return set(os.listdir(folder.nodes))
    return set()


def _write_marker(path: Path) -> None:
    with whole_file(path) as file:
        file.write(json.dumps({"format": FORMAT_VERSION}).encode())


def mark(folder: UserFolder, run_id: str, part: str) -> None:
    _write_marker(folder.pending / f"{run_id}.{part}")


def mark_again(folder: UserFolder, run_id: str) -> None:
    for path in node_paths(folder, run_id):
        mark(folder, run_id, path.stem)


def mark_all_again(folder: UserFolder) -> None:
    for run_id in sorted(run_ids_with_node_files(folder)):
        mark_again(folder, run_id)


def unmark(folder: UserFolder, run_id: str, parts: Iterable[str]) -> None:
    for part in parts:
        (folder.pending / f"{run_id}.{part}").unlink(missing_ok=True)


def markers(folder: UserFolder) -> list[tuple[float, str, str]]:
    """Each one's time, run and part, oldest first."""
    found = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder.pending) as entries:
        for entry in entries:
            run_id, _, part = entry.name.partition(".")
            with suppress(FileNotFoundError):
                if run_id:
                    found.append((entry.stat().st_mtime, run_id, part))
    return sorted(found)


def pending_runs(folder: UserFolder) -> list[str]:
    """Oldest first. A marker whose file has been deleted is no work."""
    waiting = (run for _, run, part in markers(folder) if node_path(folder, run, part).exists())
    return list(dict.fromkeys(waiting))


def set_aside(folder: UserFolder, path: Path) -> Path:
    """Keep a damaged node file where it stops no other work."""
    aside = path.with_suffix(".damaged")
    with suppress(FileNotFoundError):
        path.replace(aside)
    unmark(folder, path.parent.name, [path.stem])
    return aside


def reject(folder: UserFolder, run_id: str, parts: Iterable[str]) -> None:
    """For files that make no run. They are not taken for ones whose markers are lost."""
    if (folder.nodes / run_id).exists():
        _write_marker(folder.nodes / run_id / _REJECTED)
    unmark(folder, run_id, parts)


def is_rejected(folder: UserFolder, run_id: str) -> bool:
    return (folder.nodes / run_id / _REJECTED).exists()


def remove_node_files(folder: UserFolder, run_id: str) -> None:
    """With their markers. A node that is delivering one just then removes its own."""
    shutil.rmtree(folder.nodes / run_id, ignore_errors=True)
    for path in node_paths(folder, run_id):
        path.unlink(missing_ok=True)  # this time with its error
    unmark(folder, run_id, [part for _, run, part in markers(folder) if run == run_id])
