"""A run's waits, each charged to a rank, and when each rank was keeping others waiting."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from perflow.model.sums import Integers, sum_by
from perflow.process.facts import RunFacts
from perflow.process.thread_overlap import Floats
from perflow.process.waits.charges import Charges, charge
from perflow.process.waits.clocks import Clocks, align
from perflow.process.waits.coverage import Coverage
from perflow.process.waits.events import NEVER, Events, read_events
from perflow.process.waits.matching import match_collectives, match_messages
from perflow.process.waits.states import KINDS, Waits, find_waits
from perflow.store.schema import from_arrays
from perflow.tables.catalog import TABLES


@dataclass(frozen=True)
class Blame:
    """The empty one is that of a run without `waits`."""

    table: pa.Table | None = None
    until_ns: int | None = None  # where the record ends, if that is before the run does
    recorded_share: float | None = None  # of the time, if the waits are estimated from windows
    origin_ns: int = 0
    hosts: dict[str, int] = field(default_factory=dict)
    clocks: Clocks | None = None
    # For each culprit: instants, and the seconds that others had waited for it by each.
    curves: dict[int, tuple[Integers, Floats]] = field(default_factory=dict)

    def total_s(self, rank: int) -> float:
        return float(self.curves[rank][1][-1]) if rank in self.curves else 0.0

    def offsets_ns(self) -> dict[str, int]:
        """How far ahead each node's clock was, on average."""
        if not self.clocks:
            return {}
        return {host: round(self.clocks.offsets[n].mean()) for host, n in self.hosts.items()}

    def during(self, rank: int, host: str, starts_ns: Integers, ends_ns: Integers) -> Floats:
        """The waiting that the rank caused in each stretch of Unix time, by its node's clock."""
        if rank not in self.curves or not self.clocks or host not in self.hosts:
            return np.zeros(len(starts_ns))
        start, end = (
            np.interp(
                self.clocks.corrected(self.hosts[host], t - self.origin_ns), *self.curves[rank]
            )
            for t in (starts_ns, ends_ns)
        )
        return end - start


def _on_one_clock(events: Events, clocks: Clocks) -> Events:
    if not clocks.offsets.any():
        return events
    times = [events.posted.copy(), events.began.copy(), events.ended.copy()]
    order = np.argsort(events.host, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(events.host[order])) + 1):
        for column in times:
            known = places[column[places] > NEVER]
            column[known] = clocks.corrected(int(events.host[places[0]]), column[known])
    return events.with_times(*times)


def _curves(charges: Charges, weights: Floats) -> dict[int, tuple[Integers, Floats]]:
    culprits = np.tile(charges.culprit, 2)
    times = np.r_[charges.start, charges.end]
    steps = np.r_[weights, -weights]
    order = np.lexsort((times, culprits))
    curves = {}
    for own in np.split(order, np.flatnonzero(np.diff(culprits[order])) + 1):
        waiting = np.cumsum(steps[own])[:-1].round(6)  # or rounding's rest would wait through gaps
        waited = np.r_[0, np.cumsum(waiting * (np.diff(times[own]) / 1e9))]
        if waited[-1] > 0:
            curves[int(culprits[own[0]])] = times[own], waited
    return curves


def _table(
    run_id: str, calls: list[str], waits: Waits, charges: Charges, weights: Floats
) -> pa.Table:
    keys = [column[charges.wait] for column in (waits.rank, waits.call, waits.kind, waits.peer)]
    lengths = np.rint((charges.end - charges.start) * weights).astype(np.int64)
    found, (waited,) = sum_by(np.stack([*keys, charges.culprit]), lengths[np.newaxis])
    rank, call, kind, peer, culprit = found[:, waited > 0]
    arrays = {"run_id": run_id, "rank": rank, "culprit": culprit, "peer": peer}
    names = {"call": pa.array(calls).take(call), "kind": pa.array(KINDS).take(kind)}
    return from_arrays(
        TABLES["waits"], len(rank), arrays | names | {"wall_s": waited[waited > 0] / 1e9}
    )


def assign_blame(run_id: str, facts: RunFacts) -> Blame:
    recording = read_events(facts)
    if not recording:
        return Blame()
    messages = match_messages(recording.events)
    collectives = match_collectives(recording.events)
    clocks = align(recording.events, messages, collectives)
    events = _on_one_clock(recording.events, clocks)
    until = int(events.posted[recording.cut_at].min()) if len(recording.cut_at) else None
    waits = find_waits(events, messages, collectives, 1 << 62 if until is None else until)
    first_ns, last_ns = int(events.posted.min()), int(events.posted.max())
    gaps = [clocks.corrected(int(gap[0]), gap[1:]) for gap in recording.gaps]
    coverage = Coverage.around(np.array(gaps, np.int64).reshape(-1, 3), min(0, first_ns))
    waits, weights = coverage.clip(waits)
    charges = charge(waits)
    weights = weights[charges.wait] * charges.sign
    span_ns = max(last_ns, int(coverage.starts[-1]), 1)
    return Blame(
        table=_table(run_id, recording.calls, waits, charges, weights),
        recorded_share=max(0, 1 - coverage.missing_ns / span_ns) if coverage.missing_ns else None,
        until_ns=None if until is None else recording.origin_ns + until,
        origin_ns=recording.origin_ns,
        hosts={host: number for number, host in enumerate(recording.hosts)},
        clocks=clocks,
        curves=_curves(charges, weights),
    )
