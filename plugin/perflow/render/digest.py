"""The digest, and a regression in one line."""

import shlex

from perflow.analysis.compare.causes import NOISE
from perflow.analysis.compare.regressions import Regression
from perflow.analysis.digest import Digest
from perflow.render.diff import describe
from perflow.render.table import Table
from perflow.render.terminal import heading, say, show
from perflow.store.paths import own_name
from perflow.text import hours, percent, plural, seconds

_REGRESSIONS_SHOWN = 10


def chief_cause(regression: Regression) -> str | None:
    causes = (c for c in regression.step.causes if c.kind != NOISE and c.delta_s > 0)
    return next(map(describe, causes), None)


def history_command(regression: Regression) -> str:
    return shlex.join(["perflow", "history", regression.app, "--like", regression.step.run_id])


def announce(regression: Regression) -> str:
    step, cause = regression.step, chief_cause(regression)
    whose = "" if regression.user_name == own_name() else f"{regression.user_name}'s "
    return (
        f"{whose}{regression.app} has taken {100 * (step.after_s / step.before_s - 1):.0f} % "
        f"longer since {step.started_at.astimezone():%Y-%m-%d}: {seconds(step.after_s)}, from "
        f"{seconds(step.before_s)}.{f' The chief cause is {cause}.' if cause else ''} "
        f"See `{history_command(regression)}`."
    )


def title_of(digest: Digest) -> str:
    whose = f"{digest.user}'s runs" if digest.user else "All runs"
    return f"{whose} in the {plural(digest.days, 'day')} to {digest.made_at.astimezone():%Y-%m-%d}"


def coverage_of(digest: Digest) -> str:
    return digest.coverage[0].upper() + digest.coverage[1:]


def tables_of(digest: Digest) -> list[Table]:
    endings = [[hours(e.core_hours), f"{e.runs:,}", e.state] for e in digest.endings]
    apps = [
        [
            hours(app.core_hours),
            f"{app.runs:,}",
            f"{app.users:,}",
            "" if app.parallel_efficiency is None else percent(app.parallel_efficiency, 1),
            app.app or "?",
        ]
        for app in digest.apps
    ]
    waste = [
        [hours(w.core_hours), f"{w.runs:,}", w.kind, w.user_name, w.app or "?", w.worst_run or ""]
        for w in digest.waste
    ]
    nodes = [[f"{n.times_as_long:.2f}", f"{n.runs:,}", n.host] for n in digest.slow_nodes]
    gpus = [
        [
            *map(hours, (w.idle_gpu_hours, w.unused_gpu_hours, w.gpu_hours)),
            *(f"{w.runs:,}", w.user_name, w.app or "?", w.worst_run),
        ]
        for w in digest.gpu_waste
    ]
    gpu_columns = ["Idle", "Never used", "Held", "Runs", "User", "App", "Worst run"]
    use = ["Core-hours", "Runs"]
    tables = [
        Table("Applications", [*use, "Users", "Parallel efficiency", "App"], apps, range(4)),
        Table(
            "What could be saved", [*use, "Finding", "User", "App", "Worst run"], waste, range(2)
        ),
        Table("Idle GPU-hours", gpu_columns, gpus, range(4)),
        Table("How runs ended", [*use, "State"], endings, range(2)),
        Table("Slow nodes", ["Times as long", "Runs", "Node"], nodes, range(2)),
    ]
    return [table for table in tables if table.rows]


def print_digest(digest: Digest) -> None:
    say(title_of(digest), "bold")
    say(coverage_of(digest), indent=2)
    heading("Slower than before" if digest.regressions else "Nothing has become slower.")
    for regression in digest.regressions[:_REGRESSIONS_SHOWN]:
        say(announce(regression), indent=2)
    if more := len(digest.regressions[_REGRESSIONS_SHOWN:]):
        say(f"And {more} more, which --format json has.", indent=2)
    for table in tables_of(digest):
        show(table)
