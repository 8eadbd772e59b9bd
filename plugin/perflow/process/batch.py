"""A batch of runs with the node files that each has, fixed so that every stage sees the same."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perflow.store import pending
from perflow.store.paths import UserFolder


@dataclass(frozen=True)
class Batch:
    folder: UserFolder
    runs: dict[str, list[Path]]

    @classmethod
    def of(cls, folder: UserFolder, run_ids: list[str]) -> "Batch":
        return cls(folder, {run_id: pending.node_paths(folder, run_id) for run_id in run_ids})

    @classmethod
    def load(cls, manifest: Path) -> "Batch":
        saved = json.loads(manifest.read_text())
        runs = {run_id: [*map(Path, paths)] for run_id, paths in saved["runs"].items()}
        return cls(UserFolder(Path(saved["folder"])), runs)

    def save(self, manifest: Path) -> None:
        manifest.write_text(
            json.dumps({"folder": self.folder.path, "runs": self.runs}, default=str)
        )

    def split(self, most_files: int) -> Iterator["Batch"]:
        """A run stays whole, however many files it has."""
        runs: dict[str, list[Path]] = {}
        files = 0
        for run_id, paths in self.runs.items():
            if runs and files + len(paths) > most_files:
                yield Batch(self.folder, runs)
                runs, files = {}, 0
            runs[run_id] = paths
            files += len(paths)
        if runs:
            yield Batch(self.folder, runs)
