"""Every rule, and their findings in order."""

from dataclasses import asdict

from perflow.process.findings import balance, cores, granularity, memory
from perflow.process.findings.picture import Picture
from perflow.store.schema import Row

_RULES = (
    balance.imbalance,
    balance.late_ranks,
    balance.thread_imbalance,
    cores.idle_cores,
    cores.copies,
    cores.contention,
    granularity.tiny_messages,
    granularity.tiny_io,
    memory.near_limit,
    memory.stalls,
)


def finding_rows(picture: Picture) -> list[Row]:
    """The costliest first."""
    found = [finding for rule in _RULES for finding in rule(picture)] if picture.ranks else []
    return [asdict(finding) for finding in sorted(found, key=lambda finding: -finding.cost_s)]
