"""The job stopped making progress some time before it was killed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perflow.findings.places import WAITS, TimedPath, in_function
from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.model.busiest import representatives
from perflow.model.categories import mpi_call
from perflow.symbols.names import short_name
from perflow.text import seconds

_LEAST_S = 2.0
_LONG_S = 600  # which is a hang in a job of any length
# Progress is computing for this part of the time, or moving this many bytes a second.
_COMPUTING, _BYTES_PER_S = 0.02, 64 << 10
# A rank is stuck if one place has this part of the time without progress.
_STUCK = 0.6
# What `timeout` exits with, and a shell whose command got SIGKILL or SIGTERM.
_KILLED_CODES = (124, 137, 143)
_MOST_PLACES = 3
_STOPPED, _PLACES = Path(__file__).with_name("hangs.sql").read_text().split(";\n")[:2]
_GPU_WATCHED = """SELECT time_s FROM gpu_usage
    WHERE run_id = $run AND busy_fraction IS NOT NULL AND time_s >= $from_s LIMIT 1"""
_SYMPTOMS = (
    "gpu_early_end",
    "blocked",
    "sleep",
    "lock",
    "network",
    "spinning",
    "imbalance",
    "waiting",
    "idle_cores",
)


@dataclass(frozen=True)
class _Stop:
    time_s: float


@dataclass(frozen=True)
class _Place(TimedPath):
    rank: int
    category: str
    wait: str | None

    @property
    def function(self) -> str:
        return self.own[-1]

    @property
    def words(self) -> str:
        if self.category == "mpi":
            call = mpi_call(self.first_frame(mpi_call) or "") or "MPI"
            return f"waited in {call}, called from {short_name(self.function)}"
        if self.category == "gpu":
            return f"waited for a GPU{in_function(self.function)}"
        if self.category == "spin" and not self.wait:
            return f"spun{in_function(self.function)}"
        verb = f"waited for {WAITS[self.wait]}" if self.wait in WAITS else "was blocked"
        return ("slept" if self.wait == "timer" else verb) + in_function(self.function)


def _was_killed(run: RunTables) -> bool:
    row = run.row
    is_killed = row.state in ("TIMEOUT", "CANCELLED", "DEADLINE") or row.clean_exit is False
    return (is_killed or row.exit_code in _KILLED_CODES) and not row.launched_others


def _stuck_places(run: RunTables, from_s: float, hung_s: float) -> dict[str, list[_Place]]:
    """A place for each of some ranks, grouped by its words. Nothing if any is busy in several."""
    ranks = representatives([rank.rank for rank in run.ranks])
    by_rank: dict[int, dict[str, list[_Place]]] = defaultdict(lambda: defaultdict(list))
    for place in run.query(_Place, _PLACES, ranks=ranks, from_s=from_s):
        by_rank[place.rank][place.words].append(place)
    stuck = defaultdict(list)
    for groups in by_rank.values():
        spent = {words: sum(each.seconds for each in own) for words, own in groups.items()}
        words = max(spent, key=lambda words: spent[words])
        if spent[words] < _STUCK * sum(spent.values()):
            return {}
        # A rank that polls gets only a part of the time, where ranks share a CPU.
        if spent[words] >= _STUCK * hung_s or not groups[words][0].wait:
            stuck[words].append(groups[words][0])
    return stuck


@rule("hang")
def hang(run: RunTables) -> Iterator[Finding]:
    if not _was_killed(run):
        return
    rates = {"computing": _COMPUTING, "bytes_per_s": _BYTES_PER_S}
    (stop,) = run.query(_Stop, _STOPPED, **rates)
    hung_s = run.row.elapsed_s - stop.time_s
    if hung_s < _LEAST_S or not (run.is_notable(hung_s) or hung_s >= _LONG_S):
        return
    if not (stuck := _stuck_places(run, stop.time_s, hung_s)):
        return
    waits_for_gpu = any(own[0].category == "gpu" for own in stuck.values())
    if waits_for_gpu and not run.query(_Stop, _GPU_WATCHED, from_s=run.row.elapsed_s - hung_s / 2):
        return  # the GPU may have been at work
    # The rank that differs is the likeliest cause, and one that is not in MPI likelier still.
    order = sorted(stuck, key=lambda words: (stuck[words][0].category == "mpi", len(stuck[words])))
    clauses = [
        f"{run.name_ranks(each.rank for each in stuck[words]) if run.ranks[1:] else 'it'} {words}"
        for words in order[:_MOST_PLACES]
    ]
    ending = "it reached its time limit" if run.row.state == "TIMEOUT" else "it was killed"
    yield Finding(
        "hang",
        hung_s,
        f"It hung for the last {seconds(hung_s)}: {clauses[0]}.",
        f"From {seconds(stop.time_s)} until {ending}, it hardly computed, read or wrote."
        + "".join(f" {clause[0].upper()}{clause[1:]}." for clause in clauses[1:]),
        "Find what should have ended that wait. A longer time limit is unlikely to help. While it "
        "hangs, `perflow live` shows each stack.",
        sorted(each.rank for each in stuck[order[0]]) if run.ranks[1:] else [],
        stuck[order[0]][0].function,
        explains=_SYMPTOMS,
    )


RULES = (hang,)
