"""Turns a spool's columns of raw counts into its events' counts.

An event is a weighted sum of terms, as PAPI_DP_OPS is of instructions of each width. A term has one
column, or on a hybrid CPU one for each kind of core.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perflow.collect.spool import LARGEST, CountedEvent, Records, Spool
from perflow.store.schema import Row

_MOST_SCALE = 1e6
_MOST_IN_A_SAMPLE = 1 << 44


@dataclass(frozen=True)
class Counts:
    """A process's counters. `factors[thread, column]` turns a raw count into its event's part."""

    factors: NDArray[np.float64]
    rows: list[Row]

    def of_samples(self, samples: Records, event: CountedEvent) -> NDArray[np.int64]:
        parts = samples["counts"][:, event.columns] * self.factors[samples["thread"], event.columns]
        return np.asarray(np.rint(parts.sum(axis=1).clip(0, _MOST_IN_A_SAMPLE)), np.int64)


def _by_term(threads: Records, event: CountedEvent, field: str) -> NDArray[np.float64]:
    """Indexed by thread, term and PMU."""
    values = np.asarray(threads["counts"][field][:, event.columns], np.float64)
    return values.reshape(len(threads), len(event.weights), event.pmus)


def _total(threads: Records, event: CountedEvent, factors: NDArray[np.float64]) -> Row:
    """Also fills the event's columns of `factors`."""
    # A thread is on one PMU at a time, so a term's columns together have all of its time.
    running = _by_term(threads, event, "running_ns").sum(axis=2)
    enabled = _by_term(threads, event, "enabled_ns").max(axis=2)
    scale = np.divide(enabled, running, out=np.ones_like(running), where=running > 0)
    scale = scale.clip(1, _MOST_SCALE)
    factors[:, event.columns] = np.repeat(scale * event.weights, event.pmus, axis=1)
    counted = (running > 0).all(axis=1)
    if not counted.any():
        return {}
    # Threads that got no counter are taken to be like the others.
    cpu_ns = threads["user_ns"].astype(np.float64) + threads["system_ns"]
    covered = cpu_ns[counted].sum()
    share = covered / cpu_ns.sum() if covered else 1.0
    terms = (_by_term(threads, event, "value").sum(axis=2) * event.weights)[counted]
    is_exact = share > 0.999 and scale.max() < 1.001
    total = terms.sum() if is_exact else (terms * scale[counted]).sum() / share
    return {
        "value": min(max(0, round(total)), LARGEST),
        "status": "counted" if is_exact else "scaled",
        "encoding": event.encoding,
    }


def scale_counts(spool: Spool, threads: Records, process: int) -> Counts:
    factors = np.zeros((len(threads), spool.columns))
    rows = [
        {"process": process, "event": name, "status": "unavailable"}
        | (_total(threads, event, factors) if event else {})
        for name, event in spool.events.items()
    ]
    return Counts(factors, rows)
