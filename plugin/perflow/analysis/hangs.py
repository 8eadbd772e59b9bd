"""Decides whether a running job hangs, and finds the rank that differs from the others."""

from collections import defaultdict
from dataclasses import dataclass

STUCK_S = 2.0


@dataclass(frozen=True)
class RankState:
    rank: int
    host: str
    pid: int
    call: str | None  # the MPI call that it is in, or keeps polling with
    peer: int | None
    tag: int | None
    is_polling: bool
    for_s: float | None  # in that call, or outside any
    quiet_s: float | None  # since an MPI call last did anything
    function: str | None  # that made the call, or that it is running
    blocked_in: str | None  # the kernel's name for where it sleeps
    last_call: str | None
    last_call_from: str | None
    wait: str | None = None  # what it sleeps in, as in wall_stacks

    @property
    def is_stuck(self) -> bool:
        """Ranks come to a stop one by one, so the later ones count sooner."""
        return self.call is not None and (self.for_s or 0) >= STUCK_S / 2


@dataclass(frozen=True)
class Hang:
    """`cycle` is a ring of ranks, each of which waits for the next."""

    for_s: float
    waiting: list[int]  # the largest group that is stuck alike
    different: list[int]
    cycle: list[int]


def _cycle(stuck: list[RankState]) -> list[int]:
    # The peer of a collective is its root, who may well be waiting in it too.
    waits_for = {s.rank: s.peer for s in stuck if s.peer is not None and s.tag is not None}
    seen: set[int] = set()
    for rank in waits_for:
        trail = []
        while rank in waits_for and rank not in seen:
            seen.add(rank)
            trail.append(rank)
            rank = waits_for[rank]
        if rank in trail:
            return trail[trail.index(rank) :]
    return []


def _groups(states: list[RankState], *, by_tag: bool) -> list[list[RankState]]:
    """The largest first. Of two alike, ranks that wait for everyone are the likelier victims."""
    groups = defaultdict(list)
    for state in states:
        groups[state.call, state.function, state.tag if by_tag else None].append(state)
    return sorted(groups.values(), key=lambda group: (-len(group), group[0].tag is not None))


def find_hang(states: list[RankState]) -> Hang | None:
    stuck = [state for state in states if state.is_stuck]
    is_quiet = all(state.quiet_s is None or state.quiet_s >= STUCK_S for state in states)
    is_long = 2 * sum((state.for_s or 0) >= STUCK_S for state in stuck) > len(stuck)
    if not is_long or not (is_quiet or 2 * len(stuck) >= len(states)):
        return None
    usual, *others = _groups(stuck, by_tag=False)
    if not others and len(tagged := _groups(stuck, by_tag=True)) == 2 and len(stuck) > 2:
        usual, *others = tagged
    # Whoever is not waiting holds up all who are, whatever calls they are in.
    different = [state for state in states if not state.is_stuck]
    if not different and others:
        different = [s for group in others if len(group) == len(others[-1]) for s in group]
    return Hang(
        for_s=min(state.for_s or 0 for state in usual),
        waiting=[state.rank for state in usual],
        different=sorted(state.rank for state in different),
        cycle=_cycle(stuck),
    )
