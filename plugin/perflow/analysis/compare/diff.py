"""Pairs up the runs that `perflow diff` was given, and compares each pair of groups."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from statistics import fmean

from perflow.analysis.compare.budget import Budget, budget_of, mean_depth, with_short_names
from perflow.analysis.compare.causes import NOISE, Cause, find_causes
from perflow.analysis.compare.changes import Change, find_changes
from perflow.analysis.compare.trees import TwoSides, both_sides
from perflow.analysis.query import Connection
from perflow.analysis.runs import Run, refuse_trace
from perflow.errors import PerFlowError, UsageError

# A larger group is represented by its newest runs.
MOST_RUNS = 100

Named = tuple[str, list[Run]]  # a selector, and the runs that it names


@dataclass(frozen=True)
class Side:
    selector: str
    run_ids: list[str]
    elapsed_s: float
    apps: list[str]


@dataclass(frozen=True)
class Difference:
    """B less A. The causes add up to `delta_s`."""

    a: Side
    b: Side
    delta_s: float
    causes: list[Cause]
    changes: list[Change]

    def exceeds(self, share: float | None, seconds: float | None) -> bool:
        """Whether B is slower by more than that, and by more than noise alone."""
        is_real = any(cause.delta_s > 0 and cause.kind != NOISE for cause in self.causes)
        return is_real and self.delta_s > (
            self.a.elapsed_s * share if share is not None else seconds or 0
        )


def _slots(selector: str, runs: list[Run]) -> dict[tuple[str, int], list[Run]]:
    """A tag's runs of one app are repeats. A job's are steps, each in its own place."""
    slots = defaultdict(list)
    places: Counter[str] = Counter()
    for run in runs:
        app = run.app or "?"
        slots[app, places[app]].append(run)
        places[app] += not selector.strip().lower().startswith("tag:")
    return {slot: members[-MOST_RUNS:] for slot, members in slots.items()}


def _mean_s(runs: list[Run]) -> float:
    return fmean(run.elapsed_s or 0 for run in runs) if runs else 0.0


def _merged(causes: list[Cause]) -> list[Cause]:
    merged: dict[tuple[str, str], Cause] = {}
    for cause in causes:
        if earlier := merged.get((cause.kind, cause.name)):
            sums = {
                key: getattr(earlier, key) + getattr(cause, key)
                for key in ("delta_s", "a_s", "b_s")
            }
            cause = replace(max(earlier, cause, key=lambda each: abs(each.delta_s)), **sums)
        merged[cause.kind, cause.name] = cause
    return sorted(merged.values(), key=lambda cause: (cause.kind == NOISE, -abs(cause.delta_s)))


def budgets_of(connection: Connection, *sides: list[Run]) -> list[list[Budget]]:
    budgets = [[budget_of(connection, run) for run in side] for side in sides]
    if any(run.kind == "import" and not run.unwind for side in sides for run in side):
        # Stacks by frame pointers, in code that has none, are little more than their leaves.
        depths = [mean_depth(budget) for side in budgets for budget in side]
        is_flat = min(depths) < max(depths) / 2
        return [[with_short_names(b, leaves_only=is_flat) for b in side] for side in budgets]
    return budgets


def compare_groups(
    connection: Connection, a: list[Run], b: list[Run]
) -> tuple[list[Cause], list[Change]]:
    return _merged(find_causes(*budgets_of(connection, a, b))), find_changes(connection, a, b)


def call_trees(connection: Connection, first: Named, second: Named) -> TwoSides:
    a, b = (list(_slots(*side).values()) for side in (first, second))
    budgets = budgets_of(connection, *a, *b)
    return both_sides(budgets[: len(a)], budgets[len(a) :])


def difference(connection: Connection, first: Named, second: Named) -> Difference:
    a, b = _slots(*first), _slots(*second)
    for run in (run for side in (a, b) for runs in side.values() for run in runs):
        if run.elapsed_s is None:
            refuse_trace(connection, run)
            raise PerFlowError(
                f"run {run.run_id} has no elapsed time. Import folded stacks with --elapsed, and "
                "spool files in place of a .pflw."
            )
    if len(a) == len(b) == 1:  # whatever their programs are called
        b = dict(zip(a, b.values(), strict=True))
    if sum(map(len, (*a.values(), *b.values()))) > 4 * MOST_RUNS:
        raise UsageError(
            f"that is over {4 * MOST_RUNS} runs. Name single steps or tasks, such as 12.0 or 12_3."
        )
    causes, changes = [], []
    for slot in dict.fromkeys([*a, *b]):
        if slot in a and slot in b:
            found = compare_groups(connection, a[slot], b[slot])
            causes += found[0]
            changes += [change for change in found[1] if change not in changes]
        else:
            a_s, b_s = _mean_s(a.get(slot, [])), _mean_s(b.get(slot, []))
            causes.append(Cause(slot[0], "run", b_s - a_s, a_s, b_s))
    sides = [
        Side(
            selector,
            [run.run_id for runs in side.values() for run in runs],
            sum(map(_mean_s, side.values())),
            sorted({run.app or "?" for runs in side.values() for run in runs}),
        )
        for selector, side in ((first[0], a), (second[0], b))
    ]
    return Difference(
        sides[0], sides[1], sides[1].elapsed_s - sides[0].elapsed_s, _merged(causes), changes
    )
