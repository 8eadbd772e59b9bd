import click

from perflow.cli import suggestions
from perflow.cli.options import format_option, print_records


@click.command("events")
@click.argument("spec", required=False, shell_complete=suggestions.spec_items)
@format_option
def command(spec: str | None, output: str) -> None:
    """List the events, and which of them work on this machine.

    With a SPEC, such as r01c2,native=L1D:REPLACEMENT, it tries those. A login node may differ from
    the others: ask one with `srun perflow events`.
    """
    from perflow.analysis.events import Event, machine_events
    from perflow.render.events import print_events

    events = machine_events(spec)
    if output == "table":
        print_events(events)
    else:
        print_records(output, Event, events)
