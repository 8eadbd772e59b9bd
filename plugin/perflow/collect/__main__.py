"""The collector. The plugin runs it as the job's user when a step ends on a node."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from perflow.collect.tuning import tune_for_collecting
from perflow.errors import PerFlowError

if TYPE_CHECKING:
    from perflow.collect.step import Step


def _answer(text: str) -> None:
    """The plugin, and so srun, waits until standard output closes."""
    with suppress(OSError):  # it has stopped waiting
        os.write(1, text.encode(errors="replace"))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _take_job_facts(step: "Step", *, has_epilogue: bool) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from perflow.collect.job import job_facts

    if step.is_automatic and not step.is_kept and not has_epilogue:
        # Nobody is waiting for this profile, so the job waits only for what is soon gone.
        job_facts(step)
        _answer("done")
        os.nice(19)
        return
    with ThreadPoolExecutor(1) as pool:  # the controller answers while the libraries load
        pool.submit(job_facts, step)
        import_module("perflow.collect.node")


def main(folder: Path, epilogue_s: int) -> None:
    os.chdir("/")
    tune_for_collecting()
    try:
        from perflow.collect.delivery import deliver, deliver_leftovers
        from perflow.collect.epilogue import Epilogue
        from perflow.collect.step import Step

        epilogue, step = Epilogue(epilogue_s) if epilogue_s else None, None
        with suppress(FileNotFoundError):  # another collector was first
            _take_job_facts(step := Step.read(folder), has_epilogue=bool(epilogue))
        deliver(folder)
        if epilogue and step:
            epilogue.write(step)
    except PerFlowError as error:
        _answer(str(error))
    except Exception as error:
        _answer(f"the collector failed with {error!r}.")
    else:
        _answer("done")
        deliver_leftovers([folder.parent])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
