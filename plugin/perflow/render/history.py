"""Prints an application's history, and its scaling."""

import shlex

from perflow.analysis.compare.causes import NOISE
from perflow.analysis.compare.history import ChangePoint, History, Point, Setup
from perflow.analysis.compare.scaling import Scaling
from perflow.render.diff import describe, print_changes, signed
from perflow.render.table import Table
from perflow.render.terminal import heading, print_table, say, show
from perflow.symbols.names import short_name
from perflow.text import bar, instant, percent, plural, seconds

_FEW = 5


def _setup(setup: Setup) -> str:
    threads = f" of {setup.threads} threads" if (setup.threads or 1) > 1 else ""
    arguments = shlex.join(setup.arguments or []) or "no arguments"
    return f"{plural(setup.ranks, 'rank')}{threads}, {arguments}"


def step_title(step: ChangePoint) -> str:
    resized = " and ".join(
        f"{name} went from {sizes[0] or 1} to {sizes[1] or 1}"
        for name, sizes in (("ranks", step.ranks), ("threads", step.threads))
        if sizes
    )
    return (
        f"From {instant(step.started_at)}, run {step.run_id}: {seconds(step.before_s)} became "
        f"{seconds(step.after_s)} ({100 * (step.after_s / step.before_s - 1):+.0f} %)"
        + (f", when {resized}" if resized else "")
    )


def step_causes(step: ChangePoint) -> list[str]:
    return [f"{signed(c.delta_s)}  {describe(c)}" for c in step.causes if c.kind != NOISE][:_FEW]


def title_of(history: History) -> str:
    return f"{history.app} · {_setup(history.setup)} · {plural(len(history.runs), 'run')}"


def summary_of(history: History) -> str:
    since = "Since the last step" if history.steps else "With no step"
    per_run_s = history.trend_s_per_run
    trend = "" if per_run_s is None else f", and moves by {signed(per_run_s)} a run"
    return f"{since}, it takes {seconds(history.level_s)} ± {seconds(history.spread_s)}{trend}."


def setup_table(history: History) -> Table:
    rows = [
        [s.last_run_id, str(s.runs), seconds(s.median_s), _setup(s)]
        for s in history.other_setups[:_FEW]
    ]
    columns = ["LAST RUN", "RUNS", "MEDIAN", "SETUP"]
    return Table("Other setups, which --like RUN shows", columns, rows, [1, 2], [3])


def gpu_cell(run: Point) -> str:
    return "" if run.gpu_busy_fraction is None else percent(run.gpu_busy_fraction, 1)


def print_history(history: History, top: int) -> None:
    say(title_of(history), "bold")
    say(summary_of(history), indent=2)
    for step in history.steps[-_FEW:]:
        heading(step_title(step))
        for line in step_causes(step):
            say(line, indent=2)
        print_changes(step.changes, _FEW)
    shown = history.runs[-top:]
    heading("Runs" if shown == history.runs else f"The last {len(shown)} runs")
    has_gpus = any(map(gpu_cell, shown))
    longest_s, starts = max(run.elapsed_s for run in shown), {step.run_id for step in history.steps}
    rows = [
        [
            run.run_id,
            instant(run.started_at),
            seconds(run.elapsed_s),
            *([gpu_cell(run)] if has_gpus else []),
            bar(run.elapsed_s, longest_s),
            " ".join(filter(None, [("step" if run.run_id in starts else ""), run.tag])),
        ]
        for run in shown
    ]
    columns = ["RUN", "STARTED", "ELAPSED", *(["GPUS BUSY"] if has_gpus else [])]
    last = len(columns)
    print_table([*columns, "", ""], rows, right=range(2, last), cut=[last + 1], indent=2)
    show(setup_table(history))


def scaling_tables(scaling: Scaling, top: int) -> list[Table]:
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
    laggards = [
        [seconds(each.lost_s), *map(seconds, each.seconds), short_name(each.name)]
        for each in scaling.laggards[:top]
    ]
    names = ["LOST", *(f"ON {size.cores}" for size in scaling.sizes), "WHAT"]
    return [
        Table("Speed-up and efficiencies", columns.split(), rows, range(9)),
        Table("What stops scaling", names, laggards, range(len(names) - 1), [len(names) - 1]),
    ]


def print_scaling(scaling: Scaling, top: int) -> None:
    say(f"{scaling.app} · {shlex.join(scaling.arguments or []) or 'no arguments'}", "bold")
    for table in scaling_tables(scaling, top):
        show(table)
    if not scaling.laggards:
        heading("Everything scales.")
