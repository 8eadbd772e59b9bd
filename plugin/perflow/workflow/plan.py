"""Plans one pass of the workflow. The store says what is done, so Snakemake need not."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from perflow.process.batch import Batch
from perflow.store import pending
from perflow.store.paths import Store
from perflow.workflow.maintenance import due_maintenance
from perflow.workflow.settings import Settings, load_settings

# So that a pass over any backlog starts at once. The next pass takes the rest.
MOST_BATCHES = 200


@dataclass(frozen=True)
class Plan:
    settings: Settings
    batches: list[str]
    maintenance: list[str]

    @classmethod
    def load(cls, path: Path) -> "Plan":
        saved = json.loads(path.read_text())
        return cls(Settings(**saved["settings"]), saved["batches"], saved["maintenance"])


def plan_pass(config: Mapping[str, Any], *, is_main_process: bool) -> Plan:
    """Write the plan and the batches' manifests. A job on a node reads what was planned for it."""
    settings = load_settings(config)
    work = Path(settings.work)
    if not is_main_process:
        return Plan.load(work / "plan.json")
    folder = Store(Path(settings.store)).own.check()
    waiting = pending.pending_runs(folder)[: MOST_BATCHES * settings.batch_files]
    batches = list(Batch.of(folder, waiting).split(settings.batch_files))[:MOST_BATCHES]
    (work / "batches").mkdir(parents=True, exist_ok=True)
    # The names come again in each pass, so a directory that is kept gathers no metadata.
    names = [str(number) for number in range(1, len(batches) + 1)]
    for name, batch in zip(names, batches, strict=True):
        batch.save(work / "batches" / f"{name}.json")
    plan = Plan(settings, names, due_maintenance(settings, has_new_runs=bool(batches)))
    (work / "plan.json").write_text(json.dumps(asdict(plan)))
    return plan
