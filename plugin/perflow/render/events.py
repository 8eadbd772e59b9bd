"""The list of events."""

from perflow.analysis.events import Event
from perflow.render.terminal import heading, print_table, say


def print_events(events: list[Event]) -> None:
    for reason in dict.fromkeys([None, *(event.reason for event in events)]):
        rows = [
            [event.event, ", ".join(event.aliases), event.meaning or ""]
            for event in events
            if event.reason == reason
        ]
        if reason:
            heading(f"Unavailable: {reason}")
        else:
            say(
                "Available on this machine"
                if rows
                else "None is available, so a CPU-time timer takes the samples.",
                "bold",
            )
        if rows:
            print_table(["EVENT", "ALSO CALLED", "COUNTS"], rows, cut=[1, 2], indent=2)
    print()
    say(
        "A SPEC also takes perf's other cache events, raw codes (r01c2), "
        "and libpfm4's names (native=NAME)."
    )
