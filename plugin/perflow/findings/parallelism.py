"""A task can keep several cores busy, and for long keeps only one: alone, or as the last worker."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from perflow.findings.places import TimedPath, blamed_among, in_function
from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import Rank, RunTables
from perflow.model.attribution import Frames
from perflow.text import percent, plural, seconds

_SHARE = 0.2
# A path is serial if fewer threads than this were at work while it ran.
_ALONE = 1.3
# Threads that start in a function with less than this part of the work are helpers.
_HELPER = 0.02
_WORK = Path(__file__).with_name("parallelism.sql").read_text()


@dataclass(frozen=True)
class _Path(TimedPath):
    """Its names are read once, however many threads ran it."""

    at_once: float  # the threads of the rank that worked while it ran, with its own
    threads: list[tuple[Any, ...]]  # each has the fields of a _Work that follow its path


@dataclass(frozen=True, slots=True)
class _Work:
    """A thread's CPU time on a path, outside MPI and not spinning."""

    path: _Path
    seconds: float
    process_id: int
    thread: int
    program: str | None
    pool: int | None
    pipeline: int | None


def _work_of(run: RunTables, rank: Rank) -> list[_Work]:
    paths = run.query(_Path, _WORK, rank=rank.rank)
    return [_Work(path, *thread) for path in paths for thread in path.threads]


def _total_s(work: list[_Work]) -> float:
    return sum(each.seconds for each in work)


def _blamed(work: list[_Work]) -> str | None:
    sums: dict[Frames, float] = defaultdict(float)
    for each in work:
        sums[each.path.own] += each.seconds
    return blamed_among(sums)


@dataclass(frozen=True)
class _Team:
    """Workers that run the same code."""

    noun: str
    members: list[list[_Work]]

    @property
    def times(self) -> list[float]:
        return sorted(map(_total_s, self.members), reverse=True)

    def lost_s(self, cores: int) -> float:
        return self.times[0] - sum(self.times) / min(cores, len(self.members))


def _entries(work: list[_Work]) -> set[tuple[int, str]]:
    """By process, the first of the user's functions in each thread that it started."""
    seconds_in: dict[tuple[int, str], float] = defaultdict(float)
    for each in work:
        seconds_in[each.process_id, each.path.own[0]] += each.seconds * (each.thread > 0)
    least_s = _HELPER * _total_s(work)
    return {entry for entry, spent_s in seconds_in.items() if spent_s >= least_s}


def _teams(work: list[_Work]) -> tuple[list[_Team], list[_Work]]:
    """Pools of processes, and threads that start in one function. Then the work outside any."""
    entries = _entries(work)
    groups: dict[tuple[str, object], dict[int, list[_Work]]] = defaultdict(
        lambda: defaultdict(list)
    )
    rest = []
    for each in work:
        shared = [name for name in each.path.own if (each.process_id, name) in entries]
        if each.pool is not None:
            groups["worker", each.pool][each.process_id].append(each)
        elif shared:
            groups["thread", (each.process_id, shared[0])][each.thread].append(each)
        else:
            rest.append(each)
    teams = [_Team(noun, list(members.values())) for (noun, _), members in groups.items()]
    return [team for team in teams if team.members[1:]], rest


def _uneven(run: RunTables, rank: Rank, teams: list[_Team]) -> Iterator[Finding]:
    worst = max(teams, key=lambda team: team.lost_s(rank.cores), default=None)
    if not worst or not run.is_large(cost_s := worst.lost_s(rank.cores), _SHARE):
        return
    busiest = max(worst.members, key=_total_s)
    function, (most_s, *others) = _blamed(busiest), worst.times
    whose = f" of {busiest[0].program}" if busiest[0].program else ""
    yield Finding(
        "uneven_workers",
        min(cost_s, run.runtime_s),
        f"The load is uneven: one of {plural(len(worst.members), worst.noun)}{whose} did "
        f"{percent(most_s, sum(worst.times))} of their work{in_function(function)}.",
        f"It worked for {seconds(most_s)}, and the rest for {seconds(fmean(others))} on average.",
        "Cut the work into more and smaller pieces, hand them out as workers become free, and "
        "start the largest first.",
        [rank.rank] if run.ranks[1:] else [],
        function,
        explains=("spinning", "idle_cores"),
    )


def _serial(run: RunTables, rank: Rank, rest: list[_Work]) -> Iterator[Finding]:
    alone = [each for each in rest if each.path.at_once < _ALONE and each.pipeline is None]
    alone_s = min(run.runtime_s, sum(each.seconds / each.path.at_once for each in alone))
    if not run.is_large(cost_s := alone_s * (1 - 1 / rank.cores), _SHARE):
        return
    by_program: dict[str | None, float] = defaultdict(float)
    for each in alone:
        by_program[each.program] += each.seconds
    function, program = _blamed(alone), max(by_program, key=lambda name: by_program[name])
    is_named = program and program not in (function, run.row.app)
    yield Finding(
        "serial_phase",
        cost_s,
        f"Only one of {rank.cores} cores works for {run.share(alone_s)}"
        + (f",{in_function(function)}" if function else "")
        + (f" ({program})." if is_named else "."),
        f"That serial part took {seconds(alone_s)}. However many cores it gets, the run cannot be "
        f"more than {run.runtime_s / alone_s:.1f} times as fast.",
        "Make that part parallel or cheaper, or run it as a job of its own on one core.",
        [rank.rank] if run.ranks[1:] else [],
        function,
        explains=("spinning",),
    )


@rule("serial_phase", "uneven_workers")
def idle_workers(run: RunTables) -> Iterator[Finding]:
    if run.cores == len(run.ranks):
        return
    # The others wait for the busiest rank, so only its phases can shorten the run.
    rank = max(run.ranks, key=lambda rank: rank.work_s)
    if rank.cores < 2 or not run.is_large(rank.runtime_s - rank.useful_s, _SHARE):
        return
    teams, rest = _teams(_work_of(run, rank))
    yield from _uneven(run, rank, teams)
    yield from _serial(run, rank, rest)


RULES = (idle_workers,)
