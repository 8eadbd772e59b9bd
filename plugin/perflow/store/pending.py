"""Which runs have node files that are not in the tables yet.

A node file's arrival leaves a small marker, so finding new work costs nothing for old runs.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION


def node_path(folder: UserFolder, run_id: str, part: str) -> Path:
    return folder.nodes / run_id / f"{part}.parquet"


def node_paths(folder: UserFolder, run_id: str) -> list[Path]:
    return sorted((folder.nodes / run_id).glob("*.parquet"))


def mark(folder: UserFolder, run_id: str, part: str) -> None:
    with whole_file(folder.pending / f"{run_id}.{part}") as file:
        file.write(json.dumps({"format": FORMAT_VERSION}).encode())


def mark_again(folder: UserFolder, run_id: str) -> None:
    for path in node_paths(folder, run_id):
        mark(folder, run_id, path.stem)


def mark_all_again(folder: UserFolder) -> None:
    for path in sorted(folder.nodes.glob("*")):
        mark_again(folder, path.name)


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
