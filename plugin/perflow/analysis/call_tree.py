"""Call trees: from the roots down, or from one function up through its callers."""

import difflib
import re
from collections import defaultdict
from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch
from perflow.analysis.scope import Scope, check_scope
from perflow.analysis.walls import wall_paths
from perflow.errors import UsageError
from perflow.model.call_paths import Function
from perflow.symbols.names import short_name


@dataclass(frozen=True)
class Call:
    """A line of a tree, in the order that it prints."""

    depth: int
    function: str
    module: str | None
    total_s: float
    self_s: float


@dataclass(frozen=True)
class CallTree:
    scope: Scope
    callers_of: str | None
    time: str  # "wall" or "cpu": what the calls' seconds are
    total_s: float
    cpu_s: float
    least_percent: float
    calls: list[Call]


@dataclass(frozen=True)
class _Stack:
    frames: list[str]
    modules: list[str | None]
    cpu_s: float


# A path from the tree's root, its seconds, and how many of those are the root function's own.
_Branch = tuple[list[tuple[str, str | None]], float, float]


def _grow(branches: list[_Branch], least_s: float, *, upward: bool) -> list[Call]:
    """Depth first, and without recursion: with inlining, a stack is deeper than Python's."""
    calls = []
    waiting = [(-1, branches)]
    while waiting:
        depth, through = waiting.pop()
        if depth >= 0:
            own = (own if upward else s * (len(path) == depth + 1) for path, s, own in through)
            calls.append(
                Call(depth, *through[0][0][depth], sum(s for _, s, _ in through), sum(own))
            )
        children = defaultdict(list)
        for branch in through:
            if len(branch[0]) > depth + 1:
                children[branch[0][depth + 1]].append(branch)
        weighed = [
            (sum(s for _, s, _ in child), name[0], child) for name, child in children.items()
        ]
        weighed.sort(key=lambda entry: entry[:2])
        waiting += [(depth + 1, child) for seconds, _, child in weighed if seconds >= least_s]
    return calls


_Stacks = list[tuple[list[Function], float]]


def _stacks(connection: Connection, scope: Scope, time: str | None) -> tuple[_Stacks, str, float]:
    """With the kind of their seconds, and the scope's CPU time."""
    check_scope(connection, scope)
    sampled = fetch(connection, _Stack, "stacks", **vars(scope))
    cpu_s = sum(stack.cpu_s for stack in sampled)
    if walls := wall_paths(connection, scope, time):
        return [(path.functions, path.wall_s) for path in walls], "wall", cpu_s
    return [(list(zip(s.frames, s.modules, strict=True)), s.cpu_s) for s in sampled], "cpu", cpu_s


def call_tree(
    connection: Connection, scope: Scope, least_percent: float, time: str | None
) -> CallTree:
    stacks, time, cpu_s = _stacks(connection, scope, time)
    total_s = sum(seconds for _, seconds in stacks)
    branches = [(functions, seconds, 0.0) for functions, seconds in stacks]
    calls = _grow(branches, total_s * least_percent / 100, upward=False)
    return CallTree(scope, None, time, total_s, cpu_s, least_percent, calls)


def _matching(asked: str, names: set[str]) -> set[str]:
    """Its full name, its name as the report prints it, its last part, or a piece of just one."""
    short = {name: short_name(name) for name in names}
    for matches in (
        {asked} & names,
        {name for name in names if short[name] == asked},
        {name for name in names if re.split(r"::|\.", short[name].lower())[-1] == asked.lower()},
        {name for name in names if asked.lower() in name.lower()},
    ):
        distinct = sorted({short[name] for name in matches})
        if len(distinct) == 1:
            return matches
        if distinct:
            listed = "\n  ".join(distinct[:20])
            raise UsageError(f'"{asked}" fits {len(distinct)} functions. Name one:\n  {listed}')
    close = difflib.get_close_matches(asked, set(short.values()), 1)
    hint = (
        f'Did you mean "{close[0]}"?' if close else "`perflow report --tree` shows those that were."
    )
    raise UsageError(f'no function "{asked}" was sampled. {hint}')


def callers(
    connection: Connection, scope: Scope, function: str, least_percent: float, time: str | None
) -> CallTree:
    stacks, time, cpu_s = _stacks(connection, scope, time)
    targets = _matching(function, {name for functions, _ in stacks for name, _ in functions})
    branches = []
    for functions, seconds in stacks:
        upward = functions[::-1]
        # From its innermost call, so that recursion counts once.
        found = next((i for i, (name, _) in enumerate(upward) if name in targets), None)
        if found is not None:
            branches.append((upward[found:], seconds, 0.0 if found else seconds))
    calls = _grow(branches, sum(s for _, s, _ in branches) * least_percent / 100, upward=True)
    total_s = sum(seconds for _, seconds in stacks)
    return CallTree(scope, short_name(min(targets)), time, total_s, cpu_s, least_percent, calls)
