import os
import sys
from pathlib import Path

import click

from perflow.cli.messages import tell
from perflow.errors import UsageError

_TOOLS = ["memcheck", "massif", "dhat", "callgrind"]


@click.command(
    "valgrind", context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True}
)
@click.option(
    "--tool",
    type=click.Choice(_TOOLS, case_sensitive=False),
    default="memcheck",
    show_default=True,
    help="Which of Valgrind's tools.",
)
@click.option(
    "--ranks", metavar="LIST", help="Only these, such as 0,4-7. The rest run as they are."
)
@click.option(
    "--keep",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where Valgrind's own files go. [default: valgrind.RUN]",
)
@click.argument(
    "words", nargs=-1, type=click.UNPROCESSED, metavar="[VALGRIND OPTIONS] -- COMMAND..."
)
def command(tool: str, ranks: str | None, folder: Path | None, words: tuple[str, ...]) -> None:
    """Run a program under Valgrind, and store what it finds as a run.

    \b
    perflow valgrind --tool massif --time-unit=B -- ./app
    srun -n 64 perflow valgrind --ranks 0-1 -- ./app
    """
    from perflow.foreground import run_in_foreground
    from perflow.formats.valgrind import run

    start = next((i for i, word in enumerate(words) if not word.startswith("-")), len(words))
    options, program = [word for word in words[:start] if word != "--"], list(words[start:])
    if not program:
        raise UsageError(
            "there is no command to run. Write: perflow valgrind --tool massif -- ./app"
        )
    run.check_command(program)
    chosen = run.parse_ranks(ranks) if ranks is not None else [range(2**31)]
    if not any(run.own_rank() in span for span in chosen):
        sys.exit(run_in_foreground(program, os.environ).exit_code)
    code, run_id, kept = run.run_valgrind(tool, options, program, folder)
    if run.own_rank() == min(span.start for span in chosen):
        tell(f"see `perflow memory {run_id}`. Valgrind's own files are in {kept}.")
    sys.exit(code)
