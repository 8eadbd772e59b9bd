"""An application over time, and over numbers of cores."""

import shlex

from perflow.analysis.compare.causes import NOISE
from perflow.analysis.compare.history import History, Setup, Step
from perflow.analysis.compare.scaling import Scaling
from perflow.render.diff import describe, print_changes, signed
from perflow.render.terminal import heading, print_table, say
from perflow.render.text import bar, instant, percent, plural, seconds
from perflow.symbols.names import short_name

_FEW = 5


def _setup(setup: Setup) -> str:
    threads = f" of {setup.threads} threads" * ((setup.threads or 1) > 1)
    arguments = shlex.join(setup.arguments or []) or "no arguments"
    return f"{plural(setup.ranks, 'rank')}{threads}, {arguments}"


def _print_step(step: Step) -> None:
    change = f"{100 * (step.after_s / step.before_s - 1):+.0f} %"
    heading(
        f"From {instant(step.started_at)}, run {step.run_id}: {seconds(step.before_s)} became "
        f"{seconds(step.after_s)} ({change})"
    )
    for cause in [cause for cause in step.causes if cause.kind != NOISE][:_FEW]:
        say(f"{signed(cause.delta_s)}  {describe(cause)}", indent=2)
    if step.changes:
        print_changes(step.changes, _FEW)


def print_history(history: History, top: int) -> None:
    say(f"{history.app} · {_setup(history.setup)} · {plural(history.setup.runs, 'run')}", "bold")
    since = "Since the last step" if history.steps else "With no step"
    trend = (
        ""
        if history.trend_s_per_run is None
        else f", and moves by {signed(history.trend_s_per_run)} a run"
    )
    say(
        f"{since}, it takes {seconds(history.level_s)} ± {seconds(history.spread_s)}{trend}.",
        indent=2,
    )
    for step in history.steps[-_FEW:]:
        _print_step(step)
    shown = history.runs[-top:]
    heading("Runs" if shown == history.runs else f"The last {len(shown)} runs")
    longest_s, starts = max(run.elapsed_s for run in shown), {step.run_id for step in history.steps}
    rows = [
        [
            run.run_id,
            instant(run.started_at),
            seconds(run.elapsed_s),
            bar(run.elapsed_s, longest_s),
            " ".join(filter(None, ["step" * (run.run_id in starts), run.tag])),
        ]
        for run in shown
    ]
    print_table(["RUN", "STARTED", "ELAPSED", "", ""], rows, right=[2], cut=[4], indent=2)
    if history.other_setups:
        heading("Other setups, which --like RUN shows")
        rows = [
            [s.last_run_id, str(s.runs), seconds(s.median_s), _setup(s)]
            for s in history.other_setups[:_FEW]
        ]
        print_table(["LAST RUN", "RUNS", "MEDIAN", "SETUP"], rows, right=[1, 2], cut=[3], indent=2)


def print_scaling(scaling: Scaling, top: int) -> None:
    say(f"{scaling.app} · {shlex.join(scaling.arguments or []) or 'no arguments'}", "bold")
    heading("Speed-up and efficiencies")
    rows = []
    for size in scaling.sizes:
        shares = [size.efficiency, size.load_balance, size.communication_efficiency]
        shares += [size.parallel_efficiency, size.computation_scaling]
        cells = ["" if share is None else percent(share, 1) for share in shares]
        rows.append(
            [
                str(size.cores),
                str(size.ranks),
                seconds(size.elapsed_s),
                f"{size.speedup:.2f}",
                *cells,
                size.run_id,
            ]
        )
    columns = (
        "CORES RANKS ELAPSED SPEED-UP EFFICIENCY BALANCE COMMUNICATION PARALLEL COMPUTATION RUN"
    )
    print_table(columns.split(), rows, right=range(9), indent=2)
    heading("What stops scaling" if scaling.laggards else "Everything scales.")
    if scaling.laggards:
        rows = [
            [seconds(each.lost_s), *map(seconds, each.seconds), short_name(each.name)]
            for each in scaling.laggards[:top]
        ]
        names = ["LOST", *(f"ON {size.cores}" for size in scaling.sizes), "WHAT"]
        print_table(names, rows, right=range(len(names) - 1), cut=[len(names) - 1], indent=2)
