"""Lists of runs."""

from perflow.analysis.runs import Run
from perflow.render.terminal import print_table
from perflow.text import instant, seconds, signal_name


def ending(run: Run) -> str:
    if run.signal:
        return f"{run.state} ({signal_name(run.signal)})"
    return f"{run.state} (exit {run.exit_code})" if run.exit_code else run.state or "?"


def print_runs(runs: list[Run], indent: int = 0) -> None:
    columns = {
        "RUN": [run.run_id for run in runs],
        "STEP": [
            (run.step or "") + (f" (try {run.restart + 1})" if run.restart else "") for run in runs
        ],
        "USER": [run.user_name for run in runs] if len({run.user_name for run in runs}) > 1 else [],
        "APP": [run.app or "?" for run in runs],
        "STARTED": [instant(run.started_at) for run in runs],
        "ELAPSED": [seconds(run.elapsed_s) for run in runs],
        "RANKS": [str(run.ranks) for run in runs],
        "STATE": [ending(run) for run in runs],
        "TAG": [run.tag or "" for run in runs],
    }
    names = [name for name, cells in columns.items() if any(cells)]
    print_table(
        names,
        zip(*(columns[name] for name in names), strict=True),
        right=[names.index("ELAPSED"), names.index("RANKS")],
        cut=[names.index("APP")],
        indent=indent,
    )
