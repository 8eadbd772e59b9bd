"""What the workflow's rules run: `python -m perflow.workflow RULE INPUT... OUTPUT`."""

import logging
import sys
from pathlib import Path

from perflow.collect.tuning import reuse_freed_memory
from perflow.errors import PerFlowError
from perflow.imports import tune_imports
from perflow.process.batch import Batch

# Each stage hands the manifest on in its folder, so a later pass cannot change it midway.
_MANIFEST = "batch.json"


def main(rule: str, inputs: list[Path], output: Path) -> None:
    source = inputs[0]
    if rule == "symbolize":
        from perflow.process.symbolize import symbolize

        symbolize(batch := Batch.load(source), output, may_download=True)
        batch.save(output / _MANIFEST)
    elif rule == "summarize":
        from perflow.process.summarize import summarize

        summarize(batch := Batch.load(source / _MANIFEST), source, output)
        batch.save(output / _MANIFEST)
    elif rule == "findings":
        from perflow.findings.stage import find_in_batch

        find_in_batch(source, output)
    elif rule == "publish":
        from perflow.store.compaction import compact
        from perflow.store.segments import publish

        folder = Batch.load(source / _MANIFEST).folder
        output.write_text("".join(f"{run_id}\n" for run_id in publish(folder, *inputs)))
        compact(folder, quick=True)
    else:
        from perflow.workflow.maintenance import MAINTENANCE
        from perflow.workflow.plan import Plan

        news = MAINTENANCE[rule](Plan.load(source).settings)
        output.write_text("".join(f"{line}\n" for line in news), errors="backslashreplace")


if __name__ == "__main__":
    reuse_freed_memory()
    tune_imports()
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s")
    try:
        main(sys.argv[1], [*map(Path, sys.argv[2:-1])], Path(sys.argv[-1]))
    except (PerFlowError, OSError) as error:
        sys.exit(f"ERROR: {error}")
