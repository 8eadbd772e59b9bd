from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from perflow.cli import suggestions
from perflow.cli.messages import tell
from perflow.cli.options import (
    RUN_HELP,
    Count,
    format_option,
    open_catalog,
    print_rows,
    redact_option,
    top_option,
)
from perflow.errors import PerFlowError, UsageError

if TYPE_CHECKING:
    from perflow.analysis.efficiency.result import Efficiency

_DAYS = 7


def _of_jobs(selectors: tuple[str, ...], *, redact: bool) -> list[Efficiency]:
    from perflow.analysis.efficiency.result import efficiency_of
    from perflow.analysis.runs import find_runs, is_own
    from perflow.store.paths import own_name

    store = open_catalog(own_name() if all(map(is_own, selectors)) else None).connect({"runs"})
    runs = [run for selector in selectors for run in find_runs(store, selector)]
    if not (results := efficiency_of(runs, redact=redact)):
        raise PerFlowError(
            f"{' '.join(selectors)} names no job: an import, a trace or Valgrind's result has no "
            "request. `perflow efficiency` alone lists your jobs."
        )
    return results


def _print_csv(results: list[Efficiency]) -> None:
    groups = {
        "requested": ("nodes", "cpus", "memory_bytes", "time_s"),
        "used": ("cores", "cpu_share", "memory_bytes", "time_s"),
        "suggested": ("tasks", "cpus_per_task", "memory_bytes", "time_s"),
    }
    own = "job", "name", "user_name", "started_at", "state"
    paths = [(group, name) for group, names in groups.items() for name in names]
    paths += [("requested", "gpus"), ("used", "gpus"), ("used", "gpu_share"), ("suggested", "gpus")]
    rows = (
        [getattr(result, name) for name in own]
        + [getattr(getattr(result, group), name) for group, name in paths]
        for result in results
    )
    print_rows("csv", [*own, *map("_".join, paths)], rows)


@click.command("efficiency", epilog=RUN_HELP.replace("RUN is", "JOB is"))
@click.argument("selectors", nargs=-1, metavar="[JOB]...", shell_complete=suggestions.runs)
@click.option("--days", type=Count(1, 3660), help=f"Without JOB: how far back.  [default: {_DAYS}]")
@click.option("--user", metavar="NAME", help="Without JOB: another user's, if you may read them.")
@top_option(40, "How many jobs a list shows.")
@format_option
@redact_option
def command(
    selectors: tuple[str, ...],
    days: int | None,
    user: str | None,
    top: int,
    output: str,
    redact: bool,
) -> None:
    """Show what jobs requested beside what they used, and what to request next time.

    Without JOB, it lists your recent jobs. A step stands for its job, and a task for its array.
    """
    from perflow.analysis.efficiency.result import efficiency_since
    from perflow.render.data import print_json
    from perflow.render.efficiency import print_efficiencies, print_efficiency
    from perflow.store.paths import own_name
    from perflow.store.schema import storable

    if selectors and (days or user):
        raise UsageError("--days and --user choose jobs in place of JOB. Give one or the other.")
    if selectors:
        results = _of_jobs(selectors, redact=redact)
    else:
        open_catalog(own_name())  # which processes the caller's new runs
        since = datetime.now(UTC) - timedelta(days=days or _DAYS)
        results = efficiency_since(storable(user or own_name()), since, redact=redact)
    if output == "json":
        print_json(results)
    elif output == "csv":
        _print_csv(results)
    elif not results:
        tell("there is no job of Slurm's in that time. --days looks further back.")
    elif len(results) > len(selectors):
        print_efficiencies(results, top)
    else:
        for number, result in enumerate(results):
            print(end="\n" if number else "")
            print_efficiency(result)
