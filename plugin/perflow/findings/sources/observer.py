"""The job sleeps, or is in the kernel, for much of its time in one function."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.model.attribution import Frames, own_frames, responsible_function
from perflow.model.busiest import representatives
from perflow.symbols.names import short_name
from perflow.text import percent, seconds

# Most jobs sleep a little as they start and end, so these findings need more than the others.
_NOTABLE_SHARE, _NOTABLE_S = 0.3, 0.5
_TOTALS = """SELECT run_id, avg(blocked_s) AS blocked, avg(system_s) AS system FROM rank_verdicts
    GROUP BY ALL"""
_PATHS = """SELECT wait, frames, modules, sum(wall_s) AS seconds FROM wall_stacks
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) AND state = $state
        AND category IN ('compute', 'io')
    GROUP BY ALL ORDER BY ALL"""
# What a thread waits for, and what to try.
_WAITS = {
    "lock": ("a lock", "See which thread or process should release it."),
    "file": ("a file", "--perflow=io names the files. Try fewer, larger calls, or a local disk."),
    "pipe": ("a pipe or terminal", "See what is at its other end, and whether it expects input."),
    "socket": ("a socket", "See what is at its other end. Fetch data before the job, if you can."),
    "timer": ("a timer", "Shorten that sleep, or wait for the event itself."),
    "paging": ("pages from a disk", "Ask for more memory, or read mapped files in order."),
}


@dataclass(frozen=True)
class _Totals:
    blocked: float
    system: float


@dataclass(frozen=True)
class _Path:
    wait: str | None
    frames: list[str]
    modules: list[str | None]
    seconds: float


def _is_notable(run: RunTables, cost_s: float) -> bool:
    """Time in which only some ranks sleep, and the rest wait for them, is an imbalance."""
    least_s = max(_NOTABLE_S, _NOTABLE_SHARE * run.row.elapsed_s)
    return cost_s >= least_s and cost_s - run.uneven_s >= least_s


def _worst(run: RunTables, state: str) -> tuple[str | None, str, float] | None:
    """The wait with the most time in a state, the function to blame, and a mean rank's seconds."""
    if run.row.launched_others or not _is_notable(
        run, getattr(run.rows(_Totals, _TOTALS)[0], state)
    ):
        return None
    ranks = representatives([rank.rank for rank in run.ranks])
    by_wait: dict[str | None, dict[Frames, float]] = defaultdict(lambda: defaultdict(float))
    for path in run.query(_Path, _PATHS, ranks=ranks, state=state):
        if state == "system" or path.wait in _WAITS:
            by_wait[path.wait][own_frames(path.frames, path.modules)] += path.seconds / len(ranks)
    for wait in sorted(by_wait, key=lambda wait: -sum(by_wait[wait].values()))[:1]:
        if (blamed := responsible_function(by_wait[wait])) and _is_notable(run, blamed[1]):
            return wait, *blamed
    return None


@rule("blocked")
def blocked(run: RunTables) -> Iterator[Finding]:
    if not (worst := _worst(run, "blocked")):
        return
    wait, function, cost_s = worst
    what, next_step = _WAITS[wait or ""]
    paused_s = fmean(rank.paused_s for rank in run.ranks)
    ending = " It then reached its time limit." if run.row.state == "TIMEOUT" else ""
    yield Finding(
        "blocked",
        cost_s,
        f"It waited for {what} in {short_name(function)}, for {percent(cost_s, run.row.elapsed_s)} "
        "of the run.",
        f"No thread{' of a rank' if run.ranks[1:] else ''} ran for {seconds(paused_s)}.{ending}",
        next_step,
        function=function,
    )


@rule("system")
def system(run: RunTables) -> Iterator[Finding]:
    if not (worst := _worst(run, "system")):
        return
    _, function, cost_s = worst
    yield Finding(
        "system",
        cost_s,
        f"The kernel worked for {short_name(function)}, for {percent(cost_s, run.row.elapsed_s)} "
        "of the run.",
        "That is the time of its system calls and page faults.",
        "Make fewer, larger calls, and reuse memory. `perflow report --tree` shows which it is.",
        function=function,
    )


RULES = (blocked, system)
