"""Reads the observer's spool: one file for all of a step's processes on a node."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

import numpy as np

from perflow.collect.binaries import Copies
from perflow.collect.spool import LARGEST, Records, Spool, open_spool
from perflow.collect.step import Step
from perflow.errors import DamagedFileError, explain
from perflow.model.spool_layout import RECORDS, names_of
from perflow.proc import is_locked
from perflow.store.schema import Row

logger = logging.getLogger(__name__)

_LAST_LOOK_S = 0.3
_GAPS = {bit: name.replace("32_bit", "32-bit") for bit, name in names_of("GAP_").items()}


def gap_names(bits: int) -> list[str]:
    """As in `runs.omissions`."""
    return [name for bit, name in _GAPS.items() if bits & bit]


def plain_rows(records: Records) -> list[Row]:
    """With their numbers cut to what can be summed."""
    names = records.dtype.names or ()
    cut = ([min(value, LARGEST) for value in values] for values in records.tolist())
    return [dict(zip(names, values, strict=True)) for values in cut]


class Observation:
    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.threads = spool.threads()
        observed = spool.table("observed_thread")[: len(self.threads)]
        owners, self.gil_ns = observed["process"], observed["gil_ns"]
        self.threads = self.threads[: len(owners)]
        self.owners = owners.astype(np.int64)  # each thread's process
        self.processes = plain_rows(spool.table("observed_process"))  # numbered from 1
        self.own = next(iter(plain_rows(spool.table("observer"))), {"look_ns": 0, "gaps": 0})
        self.last_look_ns = spool.unix_ns(spool.facts["seen_ns"])

    def saw_until(self, ended_ns: int | None) -> bool:
        """False if it was killed, stopped or turned off well before then."""
        slack_ns = max(5 * 10**8, 3 * min(self.own["look_ns"], 10**10))
        return not ended_ns or self.last_look_ns >= ended_ns - slack_ns

    @cached_property
    def copies(self) -> Copies:
        copies, spool = Copies(), self.spool
        for number, record in enumerate(spool.records("MODULES", RECORDS["module_record"]), 1):
            path = spool.path.with_name(f"binary.{number}")
            if path.is_file():
                copies.add(spool.text(int(record["path"])) or "", record, spool.unix_ns(0), path)
        return copies


@contextmanager
def open_observation(step: Step, *, is_over: bool) -> Iterator[Observation | None]:
    """None if there is none that can be read. Once a step is over, its observer looks once more."""
    path, observation = step.observer_file(), None
    deadline = time.monotonic() + _LAST_LOOK_S
    while path and is_over and is_locked(path) and time.monotonic() < deadline:
        time.sleep(0.001)
    with ExitStack() as stack:
        try:
            observation = Observation(stack.enter_context(open_spool(path))) if path else None
        except DamagedFileError as error:
            logger.info("%s It is left out.", error)
        except (PermissionError, IsADirectoryError, FileNotFoundError) as error:
            logger.info("%s. It is left out.", explain(error))
        yield observation
