import time

import click

from perflow.cli.messages import tell
from perflow.cli.options import format_option, print_rows
from perflow.errors import PerFlowError, UsageError

_LONGEST_NAME = 256


@click.command("snapshot")
@click.argument("selector", required=False, metavar="[JOB]")
@click.option("--name", metavar="TEXT", help="What to call it. [default: the time of day]")
@format_option
def command(selector: str | None, name: str | None, output: str) -> None:
    """Record who holds a running job's heap, or make its Callgrind dump its counts.

    The job needs --perflow=heap, or `perflow valgrind --tool callgrind`. Without JOB, it is what
    you run on this machine, or else your only running job.
    """
    from perflow.collect.delivery import local_spools
    from perflow.collect.live_probe import running_steps
    from perflow.collect.snapshot import take_snapshot
    from perflow.slurm.live import ask_nodes, find_job, split_job

    name = (name or "").strip() or time.strftime("%H:%M:%S")
    if len(name) > _LONGEST_NAME:
        raise UsageError(f"a snapshot's name takes {_LONGEST_NAME} characters at most. Shorten it.")
    local = running_steps(local_spools(), None, None)
    taken = take_snapshot(local, None, name) if selector is None else []
    if not taken and (selector is not None or not local):
        job = find_job(selector and split_job(selector)[0])
        taken = [row for answer in ask_nodes(job, "snapshot", name) for row in answer["processes"]]
    if not taken:
        raise PerFlowError(
            "no running process has a heap profile or a Callgrind. Start it with --perflow=heap, "
            "or with `perflow valgrind --tool callgrind`."
        )
    columns = ["rank", "host", "pid", "heap_bytes"]
    print_rows(
        output, columns, sorted([[row[c] for c in columns] for row in taken], key=lambda r: r[:3])
    )
    tell(f'snapshot "{name}" will be in the run once its step ends. See `perflow memory`.')
