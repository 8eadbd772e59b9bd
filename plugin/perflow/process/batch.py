"""A batch of runs with the node files that each has, fixed so that every stage sees the same."""

import json
from dataclasses import dataclass
from pathlib import Path

from perflow.store import pending
from perflow.store.paths import UserFolder

# Starting a rule costs about as much as processing this many small runs.
_FILES_PER_BATCH = 100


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


def plan(folder: UserFolder, directory: Path) -> list[str]:
    """Write a manifest for each batch of the new runs, unless that is done. Returns their names."""
    if not directory.exists():
        directory.mkdir(parents=True)
        batches: list[dict[str, list[Path]]] = []
        files = _FILES_PER_BATCH
        for run_id, paths in Batch.of(folder, pending.pending_runs(folder)).runs.items():
            if files + len(paths) > _FILES_PER_BATCH:
                batches.append({})
                files = 0
            batches[-1][run_id] = paths
            files += len(paths)
        for number, runs in enumerate(batches, 1):
            Batch(folder, runs).save(directory / f"{number}.json")
    return sorted(path.stem for path in directory.glob("*.json"))
