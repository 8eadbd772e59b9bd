"""The pages of a comparison and of a history."""

from itertools import pairwise
from statistics import median
from typing import Any

from perflow.analysis.compare.causes import NOISE
from perflow.analysis.compare.change_points import spread_of
from perflow.analysis.compare.diff import Difference
from perflow.analysis.compare.history import History
from perflow.analysis.compare.scaling import Scaling
from perflow.analysis.compare.trees import TwoSides
from perflow.render import diff, history
from perflow.render.data import plain
from perflow.render.html.page import Served, address, cut_name, render_page, tree_data
from perflow.render.table import Link, Table
from perflow.text import instant, seconds

_APPS = 3
_BARS = 12
_MOST_ROWS = 50


def _apps_of(result: Difference) -> str:
    def named(apps: list[str]) -> str:
        return ", ".join(apps[:_APPS]) + (" and others" if apps[_APPS:] else "")

    a, b = named(result.a.apps), named(result.b.apps)
    return a if a == b else f"{a} against {b}"


def diff_page(
    result: Difference, sides: TwoSides, served: Served | None = None, *, is_redacted: bool = False
) -> str:
    real = [cause for cause in result.causes if cause.kind != NOISE]
    bars = [(cut_name(diff.describe(cause)), cause.delta_s) for cause in real[:_BARS]]
    if rest := real[_BARS:]:
        bars.append((f"{len(rest)} more causes", sum(cause.delta_s for cause in rest)))
    bars += [("noise", cause.delta_s) for cause in result.causes if cause.kind == NOISE]
    data = {"tree": tree_data(sides.tree), "a": sides.a, "b": sides.b, "bars": bars}
    return render_page(
        "diff",
        ["page", "charts", "flame", "diff"],
        data | {"elapsed": [result.a.elapsed_s, result.b.elapsed_s]},
        served,
        title=f"{_apps_of(result)} · {diff.headline(result)}",
        facts={"A": diff.name_side(result.a), "B": diff.name_side(result.b)},
        causes=diff.cause_table(result, _MOST_ROWS),
        changes=diff.change_table(result.changes),
        is_redacted=is_redacted,
    )


def _levels(found: History) -> list[dict[str, Any]]:
    starts = {step.run_id for step in found.steps}
    cuts = [0, *(n for n, run in enumerate(found.runs) if run.run_id in starts), len(found.runs)]
    times = [run.elapsed_s for run in found.runs]
    return [
        {"from": a, "to": b, "median": median(times[a:b]), "spread": spread_of(times[a:b])}
        for a, b in pairwise(cuts)
    ]


def history_page(
    found: History,
    scaling: Scaling | None,
    served: Served | None = None,
    *,
    is_redacted: bool = False,
) -> str:
    def name(run_id: str) -> str:
        return Link(run_id, address("run", id=run_id)) if served else run_id

    runs = [
        [run.run_id, instant(run.started_at), run.elapsed_s, cut_name(run.tag or "")]
        for run in found.runs
    ]
    has_gpus = any(run.gpu_busy_fraction is not None for run in found.runs)
    columns = ["Elapsed", "Started", "Run", "Tag", *(["GPUs busy"] if has_gpus else [])]
    rows = [
        [seconds(run.elapsed_s), instant(run.started_at), name(run.run_id), run.tag or ""]
        + ([history.gpu_cell(run)] if has_gpus else [])
        for run in reversed(found.runs)
    ]
    return render_page(
        "history",
        ["page", "charts", "history"],
        {"runs": runs, "levels": _levels(found), "sizes": plain(scaling.sizes) if scaling else []},
        served,
        title=history.title_of(found),
        summary=history.summary_of(found),
        steps=[
            (history.step_title(step), history.step_causes(step), diff.change_table(step.changes))
            for step in reversed(found.steps)
        ],
        runs=Table("", columns, rows, [0, 4]),
        setups=history.setup_table(found),
        scaling=history.scaling_tables(scaling, _MOST_ROWS) if scaling else [],
        is_redacted=is_redacted,
    )
