"""Where on a run's page each finding can be seen."""

from collections.abc import Collection
from dataclasses import dataclass

from perflow.analysis.report import StoredFinding
from perflow.render.html.page import cut_name

# By section: the words of a link to it, and the starts of the kinds that are seen there.
_SECTIONS = {
    "request": ("See the request", ("memory_request", "time_request")),
    "gpus": ("See the GPUs", ("gpu_",)),
    "footprint": ("See its memory", ("memory",)),
    "communication": ("See the table", ("waiting", "tiny_", "thread_imbalance")),
    "hottest": ("See the programs", ("slow_stage", "process_storm")),
}
_IN_CPU_TIME = ("imbalance", "uneven_workers", "serial_phase", "spinning", "interpreter")


@dataclass(frozen=True)
class Evidence:
    """In the flame graph, the link searches for the function, with that metric and rank."""

    section: str
    words: str
    function: str = ""
    metric: str = ""
    rank: int | str = ""


def evidence_of(finding: StoredFinding, absent: Collection[str]) -> Evidence:
    """`absent` names the sections that the page lacks, or that are empty."""
    for section, (words, kinds) in _SECTIONS.items():
        if finding.kind.startswith(kinds) and section not in absent:
            return Evidence(section, words)
    if finding.function and "calls" not in absent:
        metric = "CPU time" if finding.kind in _IN_CPU_TIME else "Wall time"
        rank = finding.ranks[0] if len(finding.ranks) == 1 else ""
        return Evidence(
            "calls", "See it in the flame graph", cut_name(finding.function), metric, rank
        )
    if "timeline" not in absent:
        return Evidence("timeline", "See the timeline")
    return Evidence("parts", "See where the time went")
