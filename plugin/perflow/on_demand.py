"""Processing on demand, so that asking for a fresh run does not wait for Snakemake."""

from __future__ import annotations

import logging
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from perflow.collect.delivery import deliver_leftovers, own_spools
from perflow.config import site_config
from perflow.errors import PerFlowError, explain
from perflow.process.batch import Batch
from perflow.store import consistency, pending
from perflow.store.paths import Store

if TYPE_CHECKING:
    from perflow.store.catalog import Catalog

logger = logging.getLogger(__name__)

MOST_RUNS_ON_DEMAND = 20


def process_now(batch: Batch) -> None:
    """The workflow's rules, one after the other."""
    from perflow.findings.stage import find_in_batch
    from perflow.process.summarize import summarize
    from perflow.process.symbolize import symbolize
    from perflow.store.compaction import compact
    from perflow.store.segments import publish

    with tempfile.TemporaryDirectory(prefix="perflow-") as directory:
        names, tables, findings = (Path(directory, n) for n in ("names", "tables", "findings"))
        symbolize(batch, names)
        summarize(batch, names, tables)
        find_in_batch(tables, findings)
        publish(batch.folder, tables, findings)
    compact(batch.folder, quick=True)


def process_job(store: Store, job_id: int, since_s: float) -> None:
    """Only one job's runs, so that the tasks of an array that end together repeat no work."""
    from perflow.store.nodefile import NodeFile

    folder, own = store.own.check(), {}
    for marked_s, run_id, part in pending.markers(folder):
        if marked_s >= since_s and run_id not in own:
            with suppress(OSError, PerFlowError):
                (step,) = NodeFile(pending.node_path(folder, run_id, part)).rows("step")
                own[run_id] = step["job_id"] == job_id
    if run_ids := [run_id for run_id in own if own[run_id]]:
        process_now(Batch.of(folder, run_ids))


def gather(store: Store, *, thorough: bool = False) -> list[str]:
    """Deliver what this node's spool still holds for the caller, and list the runs that are new.

    With `thorough`, that includes every run whose rows are missing or damaged.
    """
    deliver_leftovers(own_spools(site_config()["spool"]), store)
    folder = store.own.check()
    folder.close_to_others()
    consistency.reconcile(folder, thorough=thorough)
    if thorough:
        consistency.queue_damaged_runs(folder)
    return pending.pending_runs(folder)


def process_new_runs(store: Store) -> None:
    """The caller's newest. A failure is only a warning, so that a read-only store still opens."""
    try:
        waiting = gather(store)
        if waiting:
            process_now(Batch.of(store.own, waiting[-MOST_RUNS_ON_DEMAND:]))
            consistency.reconcile(
                store.own
            )  # now that it costs little, for the next command's sake
        if (left := len(waiting) - MOST_RUNS_ON_DEMAND) > 0:
            logger.warning(
                "%d older new runs are not shown yet. `perflow process` adds them.", left
            )
    except (OSError, PerFlowError) as error:
        reason = explain(error) if isinstance(error, OSError) else str(error).rstrip(".")
        logger.warning("your newest runs are not shown, as they cannot be processed: %s.", reason)


def fresh_catalog(store: Store, user: str | None = None, *, redact: bool = False) -> Catalog:
    """With the caller's newest runs in it."""
    from perflow.store.catalog import Catalog

    process_new_runs(store)
    return Catalog(store, user, redact=redact)
