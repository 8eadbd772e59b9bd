"""The collector. The plugin runs it as the job's user as a step ends on a node."""

import os
import select
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from perflow.collect import turns
from perflow.collect.tuning import tune_for_collecting
from perflow.errors import PerFlowError

if TYPE_CHECKING:
    from perflow.collect.step import Step


@dataclass(frozen=True)
class Terms:
    """The arguments after the folder, as spank/collector.c gives them."""

    lock: int  # the descriptor of collectors.lock
    collectors: int
    memory_mb: int
    wait_s: int  # for which the job waits
    epilogue_s: int
    early_s: int = 0  # for one that starts at the first task's exit: how long it waits for the last


def _answer(text: str) -> None:
    """The plugin, and so srun, waits until standard output closes."""
    with suppress(OSError):  # it has stopped waiting
        os.write(1, text.encode(errors="replace"))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    turns.yield_cpus()


def _await_last_task(seconds: int) -> bool:
    """The plugin marks the step as ended, and then writes a byte to our standard input."""
    is_told = bool(select.select([0], [], [], seconds)[0] and os.read(0, 1))
    # Our turn may be far off. A refused byte has the plugin start another collector at once.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return is_told


def _prepare(step: "Step", terms: Terms) -> bool:
    """Takes the job's facts, which are soon gone, and waits for its turn.

    False if it started early, and the step goes on.
    """
    from concurrent.futures import ThreadPoolExecutor

    from perflow.collect.job import job_facts

    if step.is_automatic and not step.is_kept and not terms.epilogue_s:
        # Nobody is waiting for this profile, so the job waits only for those facts.
        job_facts(step)
        _answer("done")
        turns.await_turn(terms.lock, terms.collectors)
        return True
    with ThreadPoolExecutor(1) as pool:  # Slurm answers while the libraries load
        has_ended = pool.submit(lambda: not terms.early_s or _await_last_task(terms.early_s))
        pool.submit(lambda: has_ended.result() and job_facts(step))
        turns.await_turn(terms.lock, terms.collectors)
        import_module("perflow.collect.node")
    return has_ended.result()


def _collect(folder: Path, terms: Terms) -> bool:
    """False if that falls to another collector."""
    from perflow.collect.delivery import SetAsideError, deliver
    from perflow.collect.epilogue import Epilogue
    from perflow.collect.step import Step

    epilogue = Epilogue(terms.epilogue_s) if terms.epilogue_s else None
    try:
        step = Step.read(folder)
    except FileNotFoundError:
        return False
    if not _prepare(step, terms):
        return False
    try:
        deliver(folder)
    except SetAsideError as error:
        raise PerFlowError(f"not stored: {error}") from None
    if epilogue:
        epilogue.write(step)
    return True


def main(folder: Path, terms: Terms) -> None:
    os.chdir("/")
    tune_for_collecting()
    turns.limit_memory(terms.memory_mb)
    turns.yield_cpus_after(terms.wait_s)
    try:
        was_ours = _collect(folder, terms)
    except PerFlowError as error:
        _answer(str(error))
    except MemoryError:
        _answer("it needs more memory than the site's collector_mb.")
    except Exception as error:
        _answer(f"the collector failed with {error!r}.")
    else:
        # To "gave up", the plugin responds by starting another collector.
        _answer("gave up" if terms.early_s and not was_ours else "done")
        if was_ours:
            from perflow.collect.delivery import deliver_leftovers

            deliver_leftovers([folder.parent])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Terms(*map(int, sys.argv[2:])))
