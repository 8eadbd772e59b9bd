"""What the plugin runs, as the job's user, when a step's last task on a node has ended."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from perflow.errors import PerFlowError
from perflow.imports import hasten_imports


def _answer(text: str) -> None:
    """The plugin, and so srun, waits until standard output closes."""
    with suppress(OSError):  # it has stopped waiting
        os.write(1, text.encode(errors="replace"))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def main(folder: Path) -> None:
    # numpy's BLAS would start a thread for each of the node's cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.chdir("/")
    hasten_imports()
    try:
        from perflow.collect.delivery import deliver, deliver_leftovers
        from perflow.collect.job import job_facts
        from perflow.collect.step import Step

        with suppress(FileNotFoundError):  # another collector was first
            if (step := Step.read(folder)).is_automatic and not step.is_kept:
                # Nobody is waiting for this profile, so the job waits only for what is soon gone.
                job_facts(step)
                _answer("done")
                os.nice(19)
        deliver(folder)
    except PerFlowError as error:
        _answer(str(error))
    except Exception as error:
        _answer(f"the collector failed with {error!r}.")
    else:
        _answer("done")
        deliver_leftovers([folder.parent])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
