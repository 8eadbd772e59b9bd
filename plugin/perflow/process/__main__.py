"""What the workflow's rules run: `python -m perflow.process STAGE MANIFEST [INPUT] OUTPUT`."""

import logging
import sys
from pathlib import Path

from perflow.errors import PerFlowError
from perflow.process.batch import Batch


def main(stage: str, manifest: Path, *paths: Path) -> None:
    batch = Batch.load(manifest)
    if stage == "symbolize":
        from perflow.process.symbolize import symbolize

        symbolize(batch, *paths)
    elif stage == "summarize":
        from perflow.process.summarize import summarize

        summarize(batch, *paths)
    elif stage == "publish":
        from perflow.store.segments import compact, publish

        summary, receipt = paths
        receipt.write_text("".join(f"{run_id}\n" for run_id in publish(batch.folder, summary)))
        compact(batch.folder)
    else:
        raise PerFlowError(f'unknown stage "{stage}". Use symbolize, summarize or publish.')


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s")
    try:
        main(sys.argv[1], *map(Path, sys.argv[2:]))
    except (PerFlowError, OSError) as error:
        sys.exit(f"ERROR: {error}")
