import os
from dataclasses import replace
from pathlib import Path

import click

from perflow.cli import messages
from perflow.cli.options import (
    INDEX,
    RUN_HELP,
    format_option,
    open_runs,
    print_records,
    run_argument,
    top_option,
)
from perflow.errors import PerFlowError, UsageError


@click.command("mpi", epilog=RUN_HELP)
@run_argument
@click.option("--matrix", is_flag=True, help="Show who sends to whom.")
@click.option("--waits", is_flag=True, help="Show only who waited for whom.")
@click.option(
    "--metric",
    type=click.Choice(["bytes", "time"], case_sensitive=False),
    default="bytes",
    show_default=True,
    help="What the tree measures.",
)
@click.option("--rank", type=INDEX, metavar="N", help="Look at one rank's calls only.")
@click.option(
    "--depth",
    type=click.IntRange(0, 2),
    default=2,
    metavar="N",
    help="End the tree at calls (0), peers (1) or tags (2, the default).",
)
@top_option(32, "How many peers or tags to print under a line, and how many waits.", most=10**9)
@click.option("--units", multiple=True, metavar="UNIT", help="Of data, of time or both: MB,ms.")
@click.option(
    "--precision", type=click.IntRange(0, 12), metavar="N", help="Digits after the point."
)
@click.option(
    "-o",
    "--output-dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write it there as text, JSON and a plot.",
)
@format_option
def command(
    selector: str,
    matrix: bool,
    waits: bool,
    metric: str,
    rank: int | None,
    depth: int,
    top: int,
    units: tuple[str, ...],
    precision: int | None,
    folder: Path | None,
    output: str,
) -> None:
    """Show MPI traffic by call, peer and tag. RUN is `last` by default."""
    from perflow.analysis.mpi_tree import traffic_tree
    from perflow.analysis.runs import only_run
    from perflow.analysis.scope import Scope, check_scope
    from perflow.analysis.sources import mpi
    from perflow.analysis.units import choose_display
    from perflow.render.mpi_views import MatrixView, TrafficView, View, WaitsView

    if matrix and waits:
        raise UsageError("--matrix and --waits are two views. Ask for one at a time.")
    store, (runs,) = open_runs(selector)
    run = only_run(selector, mpi.with_calls(store, runs))
    scope = Scope(run.run_id, rank)
    check_scope(store, scope)
    where = store, run.run_id, rank
    calls = mpi.call_times(*where)
    if not calls:
        raise PerFlowError(mpi.why_no_calls(run, rank))
    common = run, scope, choose_display(run, units, precision, os.environ), mpi.gaps(run, calls)
    view: View
    if matrix:
        view = MatrixView(*common, mpi.pairs(*where))
    elif waits:
        view = WaitsView(*common, mpi.waiting(*where, top))
    else:
        lines = [line for line in traffic_tree(*where, metric) if line.depth <= depth]
        parts = lines, calls, mpi.sizes(*where), mpi.waiting(*where, top)
        view = TrafficView(*common, metric, top, *parts)
        view = replace(view, notes=[*view.notes, *mpi.merged_notes(*where)])

    written = view.save(folder) if folder else []
    if output == "table":
        view.print_text()
    elif output == "json":
        view.print_data()
    else:
        print_records(output, view.record, view.records())
        for note in view.notes:
            messages.tell(note)
    if written:
        messages.tell(f"wrote {', '.join(map(str, written))}.")
