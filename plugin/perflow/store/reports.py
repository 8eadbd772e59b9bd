"""Stores the workflow's reports for a user: current regressions, and digests."""

import json
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from perflow.store import notes
from perflow.store.paths import UserFolder, whole_file
from perflow.store.schema import FORMAT_VERSION

_DIGESTS_KEPT = 26


def _save(path: Path, content: dict[str, Any]) -> None:
    with whole_file(path) as file:
        file.write(json.dumps({"format": FORMAT_VERSION} | content, indent=1).encode())


def known_regressions(folder: UserFolder) -> set[str]:
    """The runs at which those of the last scan began."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads((folder.reports / "regressions.json").read_bytes())
        return {each["step"]["run_id"] for each in saved["regressions"]}
    return set()


def last_scan_at(folder: UserFolder) -> float:
    with suppress(FileNotFoundError):
        return (folder.reports / "regressions.json").stat().st_mtime
    return 0


def save_regressions(folder: UserFolder, regressions: list[Any]) -> None:
    _save(folder.reports / "regressions.json", {"regressions": regressions})
    _forget_deleted(folder, regressions)


def _digests(folder: UserFolder) -> list[Path]:
    return sorted(folder.reports.glob("digest-*.json"))


def last_digest_at(folder: UserFolder) -> float:
    with suppress(IndexError, FileNotFoundError):
        return _digests(folder)[-1].stat().st_mtime
    return 0


def save_digest(folder: UserFolder, digest: dict[str, Any], page: str) -> Path:
    """Returns the page's path."""
    path = folder.reports / time.strftime("digest-%Y-%m-%d.html")
    with whole_file(path) as file:
        file.write(page.encode())
    _save(path.with_suffix(".json"), digest)
    for old in _digests(folder)[:-_DIGESTS_KEPT]:
        old.with_suffix(".html").unlink(missing_ok=True)
        old.unlink(missing_ok=True)
    _forget_deleted(folder, digest)
    return path


def forget(folder: UserFolder, run_ids: set[str], apps: set[str]) -> None:
    """Remove the digests and regressions that have one of these runs, or of their applications."""
    words = [*run_ids, *(f'"app": {json.dumps(app)}' for app in apps)]

    def has_one(text: str) -> bool:
        return any(word in text for word in words)

    for path in _digests(folder):
        with suppress(FileNotFoundError):
            if has_one(path.read_text(errors="replace")):
                path.with_suffix(".html").unlink(missing_ok=True)
                path.unlink()
    path = folder.reports / "regressions.json"
    try:
        if has_one(text := path.read_text()):
            kept = [
                each for each in json.loads(text)["regressions"] if not has_one(json.dumps(each))
            ]
            _save(path, {"regressions": kept})
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        path.unlink(missing_ok=True)


def _forget_deleted(folder: UserFolder, saved: object) -> None:
    """A run may have been deleted while the report was being made."""
    mentioned = set(re.findall(r"\br[0-9a-f]{15}\b", json.dumps(saved)))
    if deleted := {run_id for run_id in mentioned if notes.is_deleted(folder, run_id)}:
        forget(folder, deleted, set())
