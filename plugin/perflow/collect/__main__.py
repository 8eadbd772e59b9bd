"""The collector. The plugin runs it as the job's user when a step ends on a node."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from perflow.collect.tuning import tune_for_collecting
from perflow.errors import PerFlowError


def _answer(text: str) -> None:
    """The plugin, and so srun, waits until standard output closes."""
    with suppress(OSError):  # it has stopped waiting
        os.write(1, text.encode(errors="replace"))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _take_job_facts(folder: Path) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from perflow.collect.job import job_facts
    from perflow.collect.step import Step

    step = Step.read(folder)
    if step.is_automatic and not step.is_kept:
        # Nobody is waiting for this profile, so the job waits only for what is soon gone.
        job_facts(step)
        _answer("done")
        os.nice(19)
        return
    with ThreadPoolExecutor(1) as pool:  # the controller answers while the libraries load
        pool.submit(job_facts, step)
        import_module("perflow.collect.node")


def main(folder: Path) -> None:
    os.chdir("/")
    tune_for_collecting()
    try:
        from perflow.collect.delivery import deliver, deliver_leftovers

        with suppress(FileNotFoundError):  # another collector was first
            _take_job_facts(folder)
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
